from ase import units

from molscatter.molecules.units import KCAL_PER_EV

BOHR, EV_PER_HARTREE = units.Bohr, units.Hartree
KCAL_PER_HARTREE = units.Hartree * KCAL_PER_EV
DEBYE_PER_E_BOHR = units.Bohr / units.Debye
