"""Splits, and what is measured on held-out molecules."""
