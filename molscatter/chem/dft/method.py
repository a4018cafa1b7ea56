"""A level of theory."""

import re
from dataclasses import dataclass

from molscatter.settings import Settings

# PySCF reads these as VWN5 or VWN-RPA, by its version and the user's configuration file.
AMBIGUOUS = re.compile(r"(?<![\w-])(b3lyp|b3p86|x3lyp)(?!\w)")


@dataclass(frozen=True)
class Method(Settings):
    """A functional and a basis set, by their names in PySCF."""

    xc: str = "pbe0"
    basis: str = "def2-svp"

    def __post_init__(self) -> None:
        # One spelling, so that def2svp and def2-SVP share their labels.
        basis = re.sub(r"[-_\s]", "", self.basis.lower())
        basis = re.sub(r"(def2|aug|cc(?=p)|^sto|^ma(?=def2)|^[346](?=[23]))", r"\1-", basis)
        object.__setattr__(self, "basis", re.sub(r"(?<=z)(?=pp$)", "-", basis))
        object.__setattr__(self, "xc", self.xc.strip().lower())

    def __str__(self) -> str:
        return f"{self.xc}/{self.basis}"

    @property
    def functional(self) -> str:
        """`xc` as PySCF gets it. B3LYP and its kin are always Gaussian's, with VWN-RPA."""
        return AMBIGUOUS.sub(r"\1g", self.xc)
