"""What a column of values is. It is settled where the values enter, and kept with them."""

from dataclasses import dataclass

ENERGY_UNIT = "kcal/mol"
ATOMIZATION_ENERGY = "atomization_energy"
FORCES = "forces"
"""The name of a molecule's force column, unless its file calls it something else."""


@dataclass(frozen=True)
class Quantity:
    unit: str = ""
    """Of the values as they are stored; empty where nobody stated it."""
    is_energy: bool = False
    """A whole molecule's energy, in kcal/mol: it adds up over atoms, and has forces.

    A gap or a solvation energy may be in kcal/mol too, and is not one.
    """
    forces: str = ""
    """The force column that is minus its gradient, if the molecules bring one."""
