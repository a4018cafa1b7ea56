"""Kohn-Sham energies, forces and relaxation with PySCF, in worker processes."""

from molscatter.chem.dft.method import Method

__all__ = ["Method"]
