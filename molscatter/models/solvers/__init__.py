"""What several regressors fit with: optimizers, differences, and the search for wrong labels."""
