"""Descriptors: from molecules to numbers."""
