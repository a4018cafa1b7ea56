"""`neural`: a scattering network with the physics of a potential, and its training."""
