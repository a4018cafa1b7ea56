"""SOAP (Bartók, Kondor and Csányi 2013) through DScribe, as a baseline."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels, label_table, symbols
from molscatter.features.readouts import MAX_ELEMENTS, Readouts


@dataclass(frozen=True)
class Soap(Descriptor):
    """Each atom's power spectrum, summed by element. Labels number the radial functions."""

    kind = "Soap"

    elements: tuple[int, ...] = Readouts.elements
    radial: int = 4
    L: int = 3
    cutoff: float = 4.0
    width: float = 0.3
    """Å."""

    features_are_norms: ClassVar = False
    has_gradient: ClassVar = False

    @property
    def reach(self) -> float:
        return self.cutoff + 4 * self.width  # DScribe counts the tails of atoms past the cutoff

    def regressor_settings(self, model: str) -> dict[str, float]:
        return {"scaling": 0.0}  # the features come in the sizes that suit them

    @cached_property
    def calculator(self) -> Any:
        if len(self.elements) > MAX_ELEMENTS:
            raise MolscatterError(f"SOAP features take at most {MAX_ELEMENTS} elements")
        try:
            from dscribe import descriptors
        except ModuleNotFoundError:
            raise MolscatterError(
                "the preset 'soap' is an optional extra; in molscatter's folder, run "
                "pip install '.[soap]'"
            ) from None
        return descriptors.SOAP(
            r_cut=self.cutoff,
            n_max=self.radial,
            l_max=self.L,
            sigma=self.width,
            species=list(self.elements),
        )

    def labels(self) -> Labels:
        names, radial = symbols(self.elements), range(1, self.radial + 1)
        return label_table(
            [
                (centre, f"{a}({n})*{b}({m})", 1, 0.0, 0.0, l, 2.0)
                for centre, (a, b) in product(names, combinations_with_replacement(names, 2))
                for l, n, m in product(range(self.L + 1), radial, radial)
                if a != b or n <= m
            ]
        )

    def compute(self, batch: Batch) -> Tensor:
        from ase import Atoms

        rows = []
        for numbers, positions in batch.molecules():
            members = self.species(numbers) == np.arange(len(self.elements))[:, None]
            spectra = self.calculator.create(Atoms(numbers, positions.detach().numpy()))
            rows.append((members @ spectra).ravel())
        return batch.cast(torch.from_numpy(np.array(rows)))


SOAP = Soap()
