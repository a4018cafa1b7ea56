"""The scattering engine and the descriptors built on it."""
