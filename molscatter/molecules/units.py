"""Between our kcal/mol and ASE's eV."""

from ase import units

KCAL_PER_EV = units.mol / units.kcal

IN_EV_FOR_ASE = ("energy", "free_energy")
"""ASE takes these keys of an extended XYZ file, and its forces, for eV."""
