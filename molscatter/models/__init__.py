"""Regressors, model selection, saved models and the ASE calculator."""
