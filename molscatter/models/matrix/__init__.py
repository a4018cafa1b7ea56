"""Regressors on a matrix with one row of features for each molecule."""
