"""Regressors that add up a function of each atom's read-outs."""
