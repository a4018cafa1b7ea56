"""`transfer` as a kind of model: a potential's network, read by the kernel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from molscatter.features.descriptor import Descriptor
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import State
from molscatter.models.atomwise.kernel.space import KERNEL
from molscatter.models.kind import Function
from molscatter.models.potential.kind import PotentialKind
from molscatter.models.transfer.blend import PARTNER, Blend
from molscatter.models.transfer.function import TransferFunction, TransferNetwork


@dataclass(frozen=True, kw_only=True)
class _TransferKind(PotentialKind):
    def function(
        self, descriptor: Descriptor, parameters: Mapping[str, Any], state: State
    ) -> Function:
        assert isinstance(descriptor, Readouts)
        function = Blend if PARTNER in parameters else TransferFunction
        return function(self, descriptor, parameters, state)


TRANSFER = _TransferKind(
    regressor="molscatter.models.transfer.regressor:Transfer",
    module=TransferNetwork,
    max_molecules=KERNEL.max_molecules,
    max_atoms=KERNEL.max_atoms,
)
