"""`neural` as a kind of model: what a saved potential computes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor, symbols
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, State
from molscatter.models.atomwise.kind import AtomwiseKind
from molscatter.models.atomwise.neural import network as version_1
from molscatter.models.atomwise.weights import Copies
from molscatter.models.batch_function import scale_name
from molscatter.models.kind import Attributions, Function
from molscatter.models.potential.evaluation import Evaluated, evaluate
from molscatter.models.potential.exported import ExportedForces, is_exported
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Pairs
from molscatter.models.potential.network import Network
from molscatter.molecules.geometry import Structure
from molscatter.scattering.devices import best_device
from molscatter.scattering.precision import full_precision

ATTRIBUTED = 100  # molecules, each of which takes a pass of its own
MOST_EXPORTED = 300  # atoms; past this torch is as fast, and it can split one molecule among cores
MOST_PRECISE = 40  # atoms; for more, double precision would slow ordinary energies too much

_is_precise = ContextVar("molscatter_precise", default=False)


@contextmanager
def precise_energies(wanted: bool) -> Iterator[None]:
    """Double precision in `with_forces`. Finite differences need it, though it is slower."""
    token = _is_precise.set(wanted)
    try:
        yield
    finally:
        _is_precise.reset(token)


@dataclass(frozen=True, kw_only=True)
class PotentialKind(AtomwiseKind):
    def function(
        self, descriptor: Descriptor, parameters: Mapping[str, Any], state: State
    ) -> Function:
        assert isinstance(descriptor, Readouts)
        return Potential(self, descriptor, parameters, state)


class Potential(Function):
    def __init__(
        self, kind: PotentialKind, readouts: Readouts, parameters: Mapping[str, Any], state: State
    ) -> None:
        self._kind, self.readouts = kind, readouts
        self._fitted = readouts, parameters, state
        self._has_charges = bool(state.get("has_charges_", False))
        self._copies = Copies(self._frozen)

    def of_molecules(self, molecules: Sequence[Structure]) -> Floats:
        return evaluate(self._network(), Frames.of(molecules)).values

    def of_inputs(self, inputs: Sequence[Structure]) -> Floats:
        return self.of_molecules(inputs)

    def with_forces(self, molecules: Sequence[Structure]) -> tuple[Floats, list[Floats]]:
        frames = Frames.of(molecules)
        largest = frames.sizes.max()
        if _is_precise.get() and largest <= MOST_PRECISE:
            found = evaluate(self._network(torch.float64), frames, forces=True)
        elif best_device().type == "cpu" and largest <= MOST_EXPORTED and self._exported:
            found = self._exported.evaluate(frames)
        else:
            found = evaluate(self._network(), frames, forces=True)
        return found.values, frames.by_frame(found.forces.astype(np.float64))

    @property
    def has_charges(self) -> bool:
        return self._has_charges

    def partial_charges(self, molecule: Structure) -> Floats:
        return evaluate(self._network(), Frames.of([molecule])).charges.astype(np.float64)

    def with_invariants(self, molecules: Sequence[Structure]) -> Evaluated:
        return evaluate(self._network(), Frames.of(molecules), invariants=True)

    @full_precision()
    @torch.enable_grad()
    def attributions(self, inputs: Sequence[Structure]) -> Attributions:
        """From the three tables by which elements, scales and harmonics enter the fields."""
        network = self._kind.fitted_module(*self._fitted, torch.device("cpu"), torch.float32)
        readouts, tables = network.readouts, network.tables
        gates = [network.far_source, tables.whitening, tables.from_powers]
        for gate in gates:
            gate.requires_grad_()
        by_element, by_scale, by_harmonic = [], [], []
        for molecule in inputs[:ATTRIBUTED]:
            value = network(Pairs(Frames.of([molecule]), readouts).graph()).values.sum()
            slopes = torch.autograd.grad(value, gates)
            parts = [(gate * slope).detach() for gate, slope in zip(gates, slopes, strict=True)]
            by_element.append(parts[0].sum(1).numpy())
            by_scale.append(parts[1].sum(1).numpy())
            by_harmonic.append(parts[2].sum(0).numpy())
        channels = zip(symbols(readouts.elements), np.transpose(by_element), strict=True)
        scales = zip(map(scale_name, readouts.scales), np.transpose(by_scale), strict=True)
        degrees, harmonics = tables.degrees.numpy(), np.transpose(by_harmonic)
        return {
            "channel": {symbol: part for symbol, part in channels if part.any()},
            "scale": dict(scales),
            "l": {str(l): harmonics[degrees == l].sum(0) for l in range(readouts.L + 1)},
        }

    def _network(self, dtype: torch.dtype = torch.float32) -> Network:
        return self._copies.get(best_device(), dtype)

    @cached_property
    def _exported(self) -> ExportedForces | None:
        network = self._copies.get(torch.device("cpu"), torch.float32)
        return ExportedForces(network) if is_exported(network) else None

    def _frozen(self, device: torch.device, dtype: torch.dtype) -> Network:
        return self._kind.fitted_module(*self._fitted, device, dtype).freeze()


def potential_of(start: Any) -> Potential:
    """That of a model from which training starts."""
    if start.predictor.kind is not NEURAL:
        raise MolscatterError("training can start only from a `neural` of this version")
    return start.predictor.function


_REGRESSOR = "molscatter.models.potential.regressor:Neural"

NEURAL = PotentialKind(
    regressor=_REGRESSOR,
    module=Network,
    version=2,
    earlier=AtomwiseKind(regressor=_REGRESSOR, module=version_1.Network),
    is_network=True,
)
