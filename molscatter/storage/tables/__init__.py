"""What the tables mean: molecules, properties, labels, features, runs and their history."""
