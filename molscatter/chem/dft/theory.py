"""A level of theory."""

import re
from dataclasses import dataclass
from typing import Any

from molscatter.settings import Settings

# PySCF reads these as VWN5 or VWN-RPA, by its version and the user's configuration file.
AMBIGUOUS = re.compile(r"(?<![\w-])(b3lyp|b3p86|x3lyp)(?!\w)")
RENAMED_WITH_DISPERSION = re.compile(r"(?P<name>b3lyp|b3p86|x3lyp)[g5]-(?P<correction>d[34]\w*)")


@dataclass(frozen=True)
class LevelOfTheory(Settings):
    """A functional and a basis set, by their names in PySCF."""

    xc: str = "pbe0"
    basis: str = "def2-svp"

    def __post_init__(self) -> None:
        object.__setattr__(self, "xc", self.xc.strip().lower())
        object.__setattr__(self, "basis", self.basis.strip().lower())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"xc": self.functional, "basis": self.basis_set}

    def __str__(self) -> str:
        return f"{self.xc}/{self.basis}"

    @property
    def functional(self) -> str:
        """`xc` as PySCF gets it. B3LYP and its kin are always Gaussian's, with VWN-RPA."""
        return AMBIGUOUS.sub(r"\1g", self.xc)

    @property
    def dispersion(self) -> str | None:
        """PySCF's `disp`, where `functional` has a name that the D3 and D4 tables lack."""
        match = RENAMED_WITH_DISPERSION.fullmatch(self.functional)
        return f"{match['correction']}:{match['name']}" if match else None

    @property
    def basis_set(self) -> str:
        """`basis` as PySCF looks it up, so that def2svp and def2-SVP share their labels."""
        return lookup_name(self.basis)


def lookup_name(basis: str) -> str:
    """The key of a basis in PySCF's table."""
    return re.sub(r"[-_ ]", "", basis.lower())
