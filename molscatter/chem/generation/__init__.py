"""New molecules: bond graphs, the rules that they obey, and their geometries."""
