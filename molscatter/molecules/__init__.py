"""Molecules and what follows from their nuclei alone: geometry, bonds, charge, spin and units."""
