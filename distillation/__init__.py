"""Builds the shipped model `organic`, by teaching the potential AIMNet2's energies and forces."""
