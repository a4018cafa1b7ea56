"""A Gaussian process over atoms, in a learned metric."""
