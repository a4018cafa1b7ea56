"""Molecules in and out, generation and DFT."""
