"""A `transfer` model averaged with a kernel from scratch, whose errors are unrelated to its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.features.presets import descriptor_from
from molscatter.features.readouts import Readouts
from molscatter.models.archive import prefixed, under
from molscatter.models.arrays import Floats, State
from molscatter.models.kind import Attributions
from molscatter.models.potential.kind import PotentialKind
from molscatter.models.predictor import Predictor
from molscatter.models.transfer.function import TransferFunction
from molscatter.molecules.geometry import Structure

PARTNER = "partner"


def blended_predictor(transfer: Predictor, kernel: Predictor, share: float) -> Predictor:
    """`share` of the first and the rest of the second. They have the same baseline columns."""
    partner = {"share": 1 - share, "features": kernel.descriptor.describe(), **kernel.header()}
    baseline = share * transfer.baseline_weights + (1 - share) * kernel.baseline_weights
    state = {**transfer.state, **prefixed(f"{PARTNER}.", kernel.arrays())}
    return replace(
        transfer,
        parameters=transfer.parameters | {PARTNER: partner},
        state=state | {"baseline_weights_": baseline},
    )


class Blend(TransferFunction):
    """The function of a `blended_predictor`."""

    def __init__(
        self, kind: PotentialKind, readouts: Readouts, parameters: Mapping[str, Any], state: State
    ) -> None:
        super().__init__(kind, readouts, parameters, state)
        header, arrays = parameters[PARTNER], under(f"{PARTNER}.", state)
        self._share = header["share"]
        self._partner = Predictor.restore(header, arrays, descriptor_from(header["features"]))

    def of_molecules(self, molecules: Sequence[Structure]) -> Floats:
        return self._mixed(super().of_molecules(molecules), self._partner.of_inputs(molecules))

    def of_invariants(
        self, molecules: Sequence[Structure], invariants: NDArray[np.floating]
    ) -> Floats:
        own = super().of_invariants(molecules, invariants)
        return self._mixed(own, self._partner.of_inputs(molecules))

    def with_forces(self, molecules: Sequence[Structure]) -> tuple[Floats, list[Floats]]:
        own, other = super().with_forces(molecules), self._partner.function.with_forces(molecules)
        return self._mixed(own[0], other[0]), list(map(self._mixed, own[1], other[1]))

    def attributions(self, inputs: Sequence[Structure]) -> Attributions:
        """The partner's, which alone are of the labels, and not of a difference."""
        return self._partner.function.attributions(inputs)

    def _mixed(self, own: Floats, other: Floats) -> Floats:
        return (1 - self._share) * own + self._share * other
