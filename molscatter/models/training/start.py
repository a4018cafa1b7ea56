"""Starting from a trained potential, by default `organic`, where the labels say that it helps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.models.arrays import atoms_in, least_squares
from molscatter.models.bases import ModelBase
from molscatter.models.composition import Composition, lowest_state
from molscatter.models.file import ORGANIC, load_model, shipped_model
from molscatter.models.geometries import are_displaced
from molscatter.models.minima.conformers import lowest_conformers
from molscatter.models.model import Model, base_values
from molscatter.models.potential.examples import PIECE_ATOMS
from molscatter.models.potential.kind import NEURAL
from molscatter.models.training.blueprint import Blueprint, Fitted, TrainingSet, blended, fit_model
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.geometry import count_atoms
from molscatter.molecules.molecule import Molecule, is_built, naming
from molscatter.molecules.spool import spooled
from molscatter.output.progress import progress_bar, say

TRIAL_EFFORT = 0.04  # of a network's training, for each of the two that are compared
TRIAL_MOLECULES = 40  # tell which geometries the labels belong to
RELAXED_AT_ONCE = 200
FEWEST_FOR_SHARE = 1000  # molecules; among 400, one label decided whether a share won
NEARLY_WHOLE = 0.85  # a larger share of the base is not worth another fit
BEYOND_NOISE = 0.85  # a share is fitted to held-out errors, whose means vary by a tenth
WORTH_A_BLEND = 0.95  # of the error of `transfer` alone, which predicts faster
CLEARLY_LOWER = 0.98  # of the error without it; a smaller gain does not repay its time


class Choice(NamedTuple):
    """How a model was best fitted.

    Attributes:
        data: As that blueprint reads it, with its base values and geometries.
        scratch_mae: The regressor's own held-out error without the start, if it lost a whole fit.
    """

    blueprint: Blueprint
    data: TrainingSet
    fitted: Fitted
    scratch_mae: float | None = None


def find_start(
    blueprint: Blueprint, data: TrainingSet, *, path: str | Path | None, from_scratch: bool
) -> ModelBase | None:
    """The model at `path`, which must suit; or else `organic`, if it does."""
    if path and from_scratch:
        raise MolscatterError("a model cannot both start from another and be from scratch")
    is_plain_energy = blueprint.target.is_energy and not (blueprint.base or blueprint.densities)
    if path is not None:
        if not is_plain_energy:
            raise MolscatterError(f"only an energy with no delta or density can start from {path}")
        return _checked(_start_of(load_model(path), str(path)), data)
    start = shipped_start() if is_plain_energy and not from_scratch else None
    try:
        return start and _checked(start, data)
    except MolscatterError as error:
        say(f"not starting from {ORGANIC}: {error}")
        return None


def _checked(start: ModelBase, data: TrainingSet) -> ModelBase:
    """It need not know a charge or spin that is so rare here that the model will flag it anyway."""
    rare = Composition.of(data.molecules).rare_states
    for molecule in data.molecules:
        is_excused = lowest_state(molecule) in rare and start.composition.has_elements(molecule)
        if not is_excused:
            with naming(molecule):
                start.composition.check(molecule)
    return start


def shipped_start() -> ModelBase | None:
    return _start_of(shipped_model(), ORGANIC)


def _start_of(model: object, name: str) -> ModelBase:
    is_potential = isinstance(model, Model) and model.predictor.kind is NEURAL
    if not (isinstance(model, Model) and is_potential and model.has_forces and not model.base):
        raise MolscatterError(
            f"{name} is no potential to start from; that takes a `neural` model of an energy, "
            "trained on forces and with no delta"
        )
    return ModelBase(name, model.predictor, model.composition)


def fit_best(blueprint: Blueprint, data: TrainingSet, start: ModelBase | None) -> Choice:
    """Fit with the start and without, and keep the one whose held-out errors are lower."""
    if start is None:
        return Choice(blueprint, data, fit_model(blueprint, data))
    effort = TRIAL_EFFORT if blueprint.is_network else 1.0
    plan, own = started(blueprint, data, start, relax=_labels_fit_minima(start, data))
    best = Choice(plan, own, fit_model(replace(plan, effort=effort), own))
    alone = Choice(blueprint, data, fit_model(replace(blueprint, effort=effort), data))
    are_many_minima = len(data) >= FEWEST_FOR_SHARE and not best.fitted.model.geometries.show_slopes
    if are_many_minima and not blueprint.is_network:
        best = _with_best_share(best, alone, start)
    with_start, without = _scores(best.fitted, alone.fitted)
    helps = with_start < CLEARLY_LOWER * without
    say(
        f"{'starting' if helps else 'not starting'} from {start.name}: the held-out error is "
        f"{with_start:.3g} with it, and {without:.3g} without"
        + (", in short trials" if blueprint.is_network else "")
    )
    chosen = best if helps else alone
    if blueprint.is_network:
        return chosen._replace(fitted=fit_model(chosen.blueprint, chosen.data))
    return chosen._replace(scratch_mae=without if helps else None)


def _with_best_share(whole: Choice, alone: Choice, start: ModelBase) -> Choice:
    """A regressor is nearly linear in its labels, so a share of the base mixes the two errors."""
    shares = np.linspace(0, 1, 21)[:, None]
    errors = np.abs(shares * whole.fitted.residuals + (1 - shares) * alone.fitted.residuals)
    share = shares[np.nansum(errors, axis=1).argmin()].item()
    is_blend = whole.blueprint.model == "transfer"
    if not 0 < share < (1 if is_blend else NEARLY_WHOLE):
        return whole
    part = replace(start, share=share)
    plan = replace(whole.blueprint, base=part, start=part)
    if is_blend and alone.blueprint.model == "kernel" and not plan.relaxed:  # both are fitted
        mixed = blended(whole.fitted, alone.fitted, whole.data, part)
    else:
        mixed = fit_model(plan, whole.data)
    with_part, with_whole = _scores(mixed, whole.fitted)
    wins = with_part < (WORTH_A_BLEND if is_blend else BEYOND_NOISE) * with_whole
    return Choice(plan, whole.data, mixed) if wins else whole


def started(
    blueprint: Blueprint, data: TrainingSet, start: ModelBase, *, relax: bool
) -> tuple[Blueprint, TrainingSet]:
    """A network that sees slopes is fine-tuned. All else learns the difference from the start."""
    blueprint = replace(blueprint, start=start, relaxed=relax)
    if blueprint.may_transfer and blueprint.model == "kernel" and not data.forces:
        blueprint = replace(blueprint, model="transfer")
    if relax:
        data = replace(data, molecules=spooled(_relaxed(start, data), count_atoms), features=None)
    elif blueprint.is_network and (data.forces or are_displaced(data.molecules)):
        return blueprint, data
    molecules = spooled(_attached(start, data), count_atoms)
    forces = data.forces
    if forces:
        pairs = zip(forces, molecules, strict=True)
        rest = (None if own is None else own - each.forces[start.name] for own, each in pairs)
        forces = spooled(rest, atoms_in)
        molecules = spooled((replace(each, forces={}) for each in molecules), count_atoms)
    return replace(blueprint, base=start), replace(data, molecules=molecules, forces=forces)


def _attached(start: ModelBase, data: TrainingSet) -> Iterator[Molecule]:
    for batch in batches_by_atoms(data.molecules, PIECE_ATOMS, count_atoms):
        yield from cast(list[Molecule], start.attach(batch, forces=bool(data.forces)))


def _scores(first: Fitted, second: Fitted) -> tuple[float, float]:
    """The errors of the forces, where both measured them; or else of the labels that both kept."""
    if first.force_mae is not None and second.force_mae is not None:
        return first.force_mae, second.force_mae
    errors = np.abs([first.residuals, second.residuals])
    shared = ~np.isnan(errors).any(axis=0)
    one, other = np.nanmean(errors[:, shared] if shared.any() else errors, axis=1).tolist()
    return one, other


def _labels_fit_minima(start: ModelBase, data: TrainingSet) -> bool:
    """Whether the labels came with SMILES, and so belong to minima, not to these geometries."""
    if data.forces or not all(is_built(molecule.geometry) for molecule in data.molecules):
        return False
    sample = data.take(np.random.default_rng(0).permutation(len(data))[:TRIAL_MOLECULES])
    columns = Composition.of(sample.molecules).columns(sample.molecules)

    def misfit(molecules: list[Molecule]) -> float:
        differences = sample.values - base_values(
            start, cast(list[Molecule], start.attach(molecules))
        )
        return float(np.abs(columns @ least_squares(columns, differences) - differences).mean())

    return misfit(list(_relaxed(start, sample))) < misfit(list(sample.molecules))


def _relaxed(start: ModelBase, data: TrainingSet) -> Iterator[Molecule]:
    with progress_bar(f"relaxing with {start.name}", len(data)) as advance:
        for batch in batched(data.molecules, RELAXED_AT_ONCE):
            yield from lowest_conformers(start.surface, batch)
            advance(len(batch))
