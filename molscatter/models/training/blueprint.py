"""Fitting a model to molecules in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.features.presets import find_preset
from molscatter.models.arrays import Floats, Forces, Rows
from molscatter.models.bases import Base, ModelBase
from molscatter.models.composition import Composition
from molscatter.models.densities.sources import DensitySource
from molscatter.models.geometries import Geometries
from molscatter.models.model import Model, base_values
from molscatter.models.registry import MODELS
from molscatter.models.target import Target
from molscatter.models.training.fitting import fit_regressor
from molscatter.models.transfer.blend import blended_predictor
from molscatter.models.uncertainty import Uncertainty
from molscatter.models.validation.splits import MIN_GROUPS
from molscatter.molecules.geometry import elements_of
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.spool import selected
from molscatter.output.progress import say

TRAINING_VERSION = 2
"""Raise it when the same data and regressor would give another model, so that runs go stale."""


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """Molecules with their labels.

    Attributes:
        molecules: For a Δ-model, each carries its base value. These and the forces may be
            `spooled`, so a list of them all may not fit in memory.
        values: (molecules,), the labels.
        graphs: (molecules,), the keys of their bond graphs.
        groups: (molecules,). Those that share a value are never parted by a split.
        forces: For each molecule, the forces to be learned, or None. A base's are subtracted.
        features: (molecules, features), if they are at hand.
    """

    molecules: Sequence[Molecule]
    values: Floats
    graphs: NDArray[np.int64]
    groups: NDArray[Any]
    forces: Forces | None = None
    features: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def inputs(self) -> Any:
        """What the regressor reads: the features, or else the molecules."""
        return self.molecules if self.features is None else self.features

    def take(self, rows: Rows) -> Self:
        return type(self)(
            molecules=selected(self.molecules, rows),
            values=self.values[rows],
            graphs=self.graphs[rows],
            groups=self.groups[rows],
            forces=self.forces and selected(self.forces, rows),
            features=None if self.features is None else self.features[rows],
        )


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """Every choice that makes a model, apart from its data.

    Attributes:
        has_rival: Whether the model is the network only since the data exceed the kernel's limits.
        may_transfer: Whether nobody asked for the kernel, so that with a start `transfer` may take
            its place.
        start: The model that it starts from: as its base, by its network's weights, or both.
        relaxed: Whether the geometries are the lowest conformers by `start`.
        effort: Of a network's training, relative to the usual.
        checkpoints: A folder for those of a network.
    """

    target: Target
    preset: str
    descriptor: Descriptor
    model: str
    has_rival: bool = False
    may_transfer: bool = False
    base: Base | None = None
    densities: DensitySource | None = None
    start: ModelBase | None = None
    relaxed: bool = False
    effort: float = 1.0
    checkpoints: Path | None = None

    @property
    def is_network(self) -> bool:
        return MODELS[self.model].is_network


class WrongLabel(NamedTuple):
    """A label that the others contradict, and that the fit left out."""

    row: int
    value: float
    expected: float


class Fitted(NamedTuple):
    model: Model
    wrong_labels: list[WrongLabel]
    residuals: Floats
    """(molecules,): held-out errors in the target's unit, NaN where there is none."""
    force_mae: float | None


def rows_to_learn(*, sizes: ArrayLike, charges: ArrayLike, is_energy: bool) -> Rows:
    """All rows, but for an energy those of lone neutral atoms, which it says that it sets aside.

    Data sets list these as references. They would pull each element's fitted energy away from
    that of a bound atom, and count as molecules of their own in a split.
    """
    is_reference = np.equal(sizes, 1) & np.equal(charges, 0) & is_energy
    if is_reference.any():
        say(f"set aside: the energies of {is_reference.sum()} lone atoms")
    return np.flatnonzero(~is_reference)


def groups_of(graphs: NDArray[np.int64], what: str) -> NDArray[np.int64]:
    """The bond graphs; or, for geometries of very few molecules, a group for each geometry.

    `what` is the property that the molecules have, for the error if there are too few.
    """
    if len(graphs) < MIN_GROUPS:
        raise MolscatterError(
            f"too few molecules: {len(graphs)} have {what}, and training needs {MIN_GROUPS} or more"
        )
    return graphs if len(np.unique(graphs)) >= MIN_GROUPS else np.arange(len(graphs))


def descriptor_for(preset: str, engine: str, molecules: Sequence[Molecule]) -> Descriptor:
    """The preset, set to the elements and the sizes of the molecules."""
    largest = max(len(molecule.numbers) for molecule in molecules)
    return find_preset(preset, engine).for_data(elements_of(molecules), largest)


def fit_model(blueprint: Blueprint, data: TrainingSet) -> Fitted:
    """Fit the regressor and its intervals to all of `data`."""
    base = blueprint.base
    if blueprint.model == "transfer" and isinstance(base, ModelBase) and base.share < 1:
        transfer = fit_model(replace(blueprint, base=replace(base, share=1.0)), data)
        kernel = fit_model(replace(blueprint, model="kernel", base=None, start=None), data)
        return blended(transfer, kernel, data, base)
    molecules, target, descriptor = data.molecules, blueprint.target, blueprint.descriptor
    quantity = _quantity(blueprint, data)
    if quantity == "dipole":
        target = replace(target, extensive=True)  # it is no mean over the atoms
    composition = Composition.of(molecules)
    scales = target.scales(molecules)
    bases = base_values(blueprint.base, molecules)
    columns = composition.columns(molecules)
    fit = fit_regressor(
        blueprint.model,
        descriptor,
        molecules,
        (data.values - bases) * scales,
        groups=data.groups,
        baseline=columns,
        forces=data.forces,
        features=data.features,
        settings={
            "quantity": quantity,
            "start": blueprint.start,
            "effort": blueprint.effort,
            "checkpoints": blueprint.checkpoints,
        },
    )
    residuals = fit.residuals / scales
    uncertainty = Uncertainty.fit(molecules, groups=data.groups, residuals=residuals)
    model = Model(
        target=target,
        preset=blueprint.preset,
        predictor=fit.predictor,
        composition=composition,
        geometries=Geometries.of(molecules, with_forces=fit.used_forces, relaxed=blueprint.relaxed),
        uncertainty=uncertainty,
        base=blueprint.base and blueprint.base.fitted(columns / scales[:, None], bases),
        densities=blueprint.densities,
        mae=float(np.nanmean(np.abs(residuals))),
    )
    wrong_labels = [
        WrongLabel(row, float(data.values[row]), float(expected / scales[row] + bases[row]))
        for row, expected in fit.suspects
    ]
    return Fitted(model, wrong_labels, residuals, fit.force_mae)


def blended(transfer: Fitted, kernel: Fitted, data: TrainingSet, base: ModelBase) -> Fitted:
    """The mean of a `transfer` model and a kernel from scratch, in the share that `base` has."""
    residuals = base.share * transfer.residuals + (1 - base.share) * kernel.residuals
    model = replace(
        transfer.model,
        predictor=blended_predictor(transfer.model.predictor, kernel.model.predictor, base.share),
        base=base,
        uncertainty=Uncertainty.fit(data.molecules, groups=data.groups, residuals=residuals),
        mae=float(np.nanmean(np.abs(residuals))),
    )
    # Where only one of them left a label out, the other has learned it.
    doubted = {label.row for label in kernel.wrong_labels}
    wrong_labels = [label for label in transfer.wrong_labels if label.row in doubted]
    return Fitted(model, wrong_labels, residuals, force_mae=None)


def _quantity(blueprint: Blueprint, data: TrainingSet) -> str:
    """Which physics a network gets. A base has the physics already."""
    target = blueprint.target
    if blueprint.base or not blueprint.is_network:
        return "other"
    if target.is_energy:
        return "atomization_energy" if target.is_atomization else "energy"
    return "dipole" if target.is_dipole(data.values) else "other"
