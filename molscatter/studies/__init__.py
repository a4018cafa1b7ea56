"""Experiments on what scattering promises, and on an operator's inverse."""
