"""Version 1 of `neural`, which saved models still predict with."""
