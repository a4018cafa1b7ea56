"""Scattering transforms of signals. Nothing here knows chemistry."""
