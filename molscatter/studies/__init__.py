"""What scattering promises: sparse energies, stability, and little loss of information."""
