"""A scattering network."""
