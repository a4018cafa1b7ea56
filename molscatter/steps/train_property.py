"""Training a regressor on one of the store's properties."""

import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.features.presets import DEFAULT_PRESET
from molscatter.models.arrays import Floats, Forces, Rows, atoms_in
from molscatter.models.bases import Base
from molscatter.models.inputs import as_molecules
from molscatter.models.model import Model, base_values
from molscatter.models.potential.regressor import held_out_rows
from molscatter.models.registry import MODELS
from molscatter.models.target import Target, is_extensive
from molscatter.models.training.blueprint import (
    TRAINING_VERSION,
    Blueprint,
    TrainingSet,
    descriptor_for,
    groups_of,
    rows_to_learn,
)
from molscatter.models.training.cross_validation import cross_validate, own_evaluation
from molscatter.models.training.fitting import choose_model, model_settings
from molscatter.models.training.rival import fit_with_rival
from molscatter.models.training.smiles_path import with_smiles_path
from molscatter.models.training.start import Choice, find_start
from molscatter.models.validation.evaluation import Evaluation
from molscatter.molecules.geometry import count_atoms, elements_of
from molscatter.molecules.molecule import Molecule, is_built
from molscatter.molecules.spool import selected, spooled
from molscatter.output.progress import say
from molscatter.steps import bases, runs
from molscatter.steps.densities import stored_densities, with_densities, with_origin
from molscatter.steps.featurize import complete_features
from molscatter.steps.folds import held_out_sets
from molscatter.steps.label_changes import label_arrays
from molscatter.steps.runs import RunRecord, SuspectLabel, Trained, TrainingRequest
from molscatter.storage.records import Property
from molscatter.storage.store import Store

CHECKPOINTS = "checkpoints"  # in the store's folder, while a network trains
TIMED = 32  # molecules, for the time of a prediction

type Ids = NDArray[np.int64]


class PropertyTraining:
    """Reads the data and makes every choice; `run` then does the work.

    Attributes:
        key: Of the data and the choices. A store that has a run with it needs no training.
    """

    def __init__(self, store: Store, request: TrainingRequest, ids: ArrayLike | None) -> None:
        self.store = store
        self.requested_ids = ids
        self.property = bases.resolve_target(store, request.target, deltas=[request.delta])
        # In order of id, so that the result does not depend on the order in which labels arrived.
        self.ids = np.sort(store.values(self.property.qualified)[0])
        if ids is not None:
            self.ids = self.ids[np.isin(self.ids, ids)]
        rows = rows_to_learn(
            sizes=store.column("size", self.ids),
            charges=store.column("charge", self.ids),
            is_energy=self.property.is_energy,
        )
        self.ids = self.ids[rows]
        forces = store.each_forces(self.property.qualified, self.ids[store.reading_order(self.ids)])
        has_forces = any(own is not None for own in forces)
        self.base = self._base_property(request.delta, forces=has_forces)
        delta = self.base.qualified if self.base else None
        self.request = replace(request, target=self.property.qualified, delta=delta)

        self.data = self._training_set()
        self.tests = held_out_sets(store, self.ids, self.data.groups, request.folds)
        self.blueprint = self._blueprint(has_forces=has_forces)
        self.tests_itself = self.blueprint.is_network and request.folds is None
        if self.tests_itself:
            self.tests = [np.flatnonzero(held_out_rows(self.data.groups))]
        self.split = runs.run_key(self.property.qualified, self.ids, self.data.values, *self.tests)
        self.start = find_start(
            self.blueprint, self.data, path=request.start, from_scratch=request.from_scratch
        )
        densities = stored_densities(store, self.blueprint.descriptor)
        if densities:
            self.tests = densities.fair_tests(self.ids, self.data.groups, self.tests)
        self.key = self._key()
        self.labels = label_arrays(
            store, self.request, self.ids, forces=self.data.forces is not None
        )

    def run(self) -> Trained:
        start = time.monotonic()
        checkpoints = self.store.path / CHECKPOINTS / self.key
        blueprint = replace(self.blueprint, checkpoints=checkpoints)
        data = replace(self.data, features=self._features())
        is_open = blueprint.has_rival or (blueprint.may_transfer and self.start)
        say(f"fitting {'the candidates' if is_open else blueprint.model} to {len(data)} molecules")
        choice, rows = fit_with_rival(blueprint, data, self.start)
        fitted, evaluation = choice.fitted, self._evaluation(choice, rows)
        model, molecules = fitted.model, choice.data.molecules
        if self.request.smiles:
            model = with_smiles_path(choice, model=self.request.model)
        shutil.rmtree(checkpoints, ignore_errors=True)
        with suppress(OSError):  # another training may be using it
            checkpoints.parent.rmdir()

        record = RunRecord(
            **regressor_settings(blueprint.descriptor, choice.blueprint.model),
            request=self.request,
            preset=blueprint.preset,
            unit=blueprint.target.unit,
            extensive=model.target.extensive,
            n=len(data),
            folds=len(self.tests),
            smiles_mae=model.from_smiles.mae if model.from_smiles else self._built_mae(evaluation),
            force_mae=evaluation.force_mae if evaluation else fitted.force_mae,
            started_from=choice.blueprint.start.name if choice.blueprint.start else None,
            scratch_mae=choice.scratch_mae,
            suspects=tuple(
                SuspectLabel(int(self.ids[rows[row]]), molecules[row].name, value, expected)
                for row, value, expected in fitted.wrong_labels
            ),
            terms=model.predictor.terms or None,
            seconds=round(time.monotonic() - start, 1),
        )
        arrays = runs.id_arrays(self.ids, self.requested_ids) | self.labels
        if evaluation:
            arrays |= runs.evaluation_arrays(evaluation)
            record = replace(
                record,
                scores=evaluation.scores(),
                tested=len(evaluation.ids),
                split=self.split,
                curves=runs.evaluation_curves(evaluation),
                seconds_to_predict=self._seconds_to_predict(fitted.model),
            )
        return Trained(key=self.key, record=record, arrays=arrays, model=model)

    def _base_property(self, delta: str | None, *, forces: bool) -> Property | None:
        """Also leaves out the molecules that have no base value."""
        if not delta:
            return None
        bases.label_base(self.store, self.property, delta, self.ids, forces=forces)
        base = bases.resolve_base(self.store, self.property, delta)
        has_base = np.isin(self.ids, self.store.values(base.qualified)[0])
        if not has_base.all():
            say(f"left out: {np.sum(~has_base)} molecules that have no {base.name}")
        self.ids = self.ids[has_base]
        return base

    def _training_set(self) -> TrainingSet:
        graphs = self.store.column("graph", self.ids)
        groups = groups_of(graphs, self.property.name)
        molecules = self._read(self._molecules, count_atoms)
        values = self.store.values_of(self.property.qualified, self.ids)
        return TrainingSet(molecules=molecules, values=values, graphs=graphs, groups=groups)

    def _read[T](
        self, stream: Callable[[Ids], Iterable[T]], atoms: Callable[[T], int]
    ) -> Sequence[T]:
        """What it streams for `ids`, which go to a temporary file if they are many."""
        order = self.store.reading_order(self.ids)
        return selected(spooled(stream(self.ids[order]), atoms), order.argsort())

    def _molecules(self, ids: Ids) -> Iterable[Molecule]:
        molecules = self.store.molecules(ids)
        if not self.base:
            return molecules
        name = self.base.qualified
        pairs = zip(molecules, self.store.values_of(name, ids).tolist(), strict=True)
        return (replace(molecule, properties={name: value}) for molecule, value in pairs)

    def _blueprint(self, *, has_forces: bool) -> Blueprint:
        """Also gives the data the forces that this model can learn from."""
        molecules = self.data.molecules
        target = self._target()
        preset = self.request.preset or DEFAULT_PRESET
        descriptor = descriptor_for(preset, self.request.engine, molecules)
        base = bases.open_base(self.store, self.base, self.property) if self.base else None
        if has_forces and target.is_energy and descriptor.has_gradient:
            self.data = replace(self.data, forces=self._forces_to_learn(base))
        is_dipole = not base and target.is_dipole(self.data.values)
        chosen = choose_model(
            self.request.model, descriptor, molecules, self.data.forces, is_dipole=is_dipole
        )

        preferred = [known.sources[0] for known in (self.base, self.property) if known]
        descriptor = with_origin(self.store, descriptor, elements_of(molecules), preferred)
        stored = stored_densities(self.store, descriptor)
        densities = stored.source() if stored else None
        return Blueprint(
            target=target,
            preset=preset,
            descriptor=descriptor,
            **chosen._asdict(),
            base=bases.sharing_calculation(base, densities),
            densities=densities,
        )

    def _target(self) -> Target:
        known = self.property
        extensive = self.request.extensive
        if extensive is None:
            extensive = known.is_energy or is_extensive(
                known.column, self.data.molecules, self.data.values
            )
        return Target(
            name=known.name, unit=known.unit, extensive=extensive, may_be_energy=known.is_energy
        )

    def _forces_to_learn(self, base: Base | None) -> Forces | None:
        def stream(ids: Ids) -> Iterable[Floats | None]:
            forces = self.store.each_forces(self.property.qualified, ids)
            if not base:
                return forces
            pairs = zip(forces, self.store.each_forces(base.name, ids), strict=True)
            return (None if own is None or less is None else own - less for own, less in pairs)

        if base and not base.has_forces:
            return None
        found = self._read(stream, atoms_in)
        return found if any(own is not None for own in found) else None

    def _key(self) -> str:
        blueprint, data = self.blueprint, self.data
        settings = [
            regressor_settings(blueprint.descriptor, blueprint.model),
            vars(blueprint.target) | {"name": self.request.target},
            blueprint.preset,
            self.request.delta,
            self.request.smiles,
            self.start and self.start.digest,
        ]
        if blueprint.has_rival:
            settings.append("has a rival")
        if blueprint.may_transfer and self.start:
            settings.append(regressor_settings(blueprint.descriptor, "transfer"))
        forces = (np.empty(0) if own is None else own for own in data.forces or ())
        arrays = self.ids, *self.tests, data.values, base_values(blueprint.base, data.molecules)
        return runs.run_key([*settings, len(self.tests)], *arrays, more=forces)

    def _features(self) -> NDArray[np.float32] | None:
        blueprint = self.blueprint
        if not MODELS[blueprint.model].takes_features:
            return None
        descriptor = blueprint.descriptor
        try:
            complete_features(self.store, blueprint.preset, descriptor, ids=self.ids)
        except OSError as error:
            say(f"the store cannot keep the features ({error.strerror}); computing them in memory")
            molecules = with_densities(self.store, descriptor, list(self.data.molecules))
            return compute_features(descriptor, as_molecules(molecules, descriptor.check))
        return self.store.features(descriptor.key, self.ids)

    def _evaluation(self, choice: Choice, rows: Rows) -> Evaluation | None:
        """Leaves out the wrong labels, which a fold may be too small to find for itself."""
        blueprint, data, fitted, _ = choice
        trusted = np.setdiff1d(np.arange(len(data)), [label.row for label in fitted.wrong_labels])
        ids = self.ids[rows[trusted]]
        if self.tests_itself:
            own = fitted._replace(residuals=fitted.residuals[trusted])
            return own_evaluation(own, data.take(trusted), ids=ids)
        if data.features is None and MODELS[blueprint.model].takes_features:
            data = replace(data, features=compute_features(blueprint.descriptor, data.molecules))
        tests: list[Rows] = [np.flatnonzero(np.isin(rows[trusted], test)) for test in self.tests]
        tests = [test for test in tests if len(test)]
        if not tests:
            return None
        return cross_validate(blueprint, data.take(trusted), tests, ids=ids)

    def _built_mae(self, evaluation: Evaluation | None) -> float | None:
        """The error on those test molecules whose geometries were built as from SMILES."""
        if evaluation is None:
            return None
        built = [is_built(origin) for origin in self.store.column("geometry", evaluation.ids)]
        return float(np.abs(evaluation.errors[built]).mean()) if any(built) else None

    def _seconds_to_predict(self, model: Model) -> float:
        """For one molecule among many. DFT counts as it did when labelling, and is not run."""
        sample = list(self.data.molecules[:: len(self.data) // TIMED + 1])
        calculated = set()
        if model.densities and model.densities.kind == "scf":
            sample = with_densities(self.store, model.predictor.descriptor, sample)
            if model.densities.method:
                calculated.add(model.predictor.descriptor.density_origin)
        if self.base and model.base and not model.base.is_cheap:
            calculated.add(self.base.sources[0])
            model = replace(model, base=None)
        model.answers(sample[:1])
        start = time.perf_counter()
        model.answers(sample)
        seconds = (time.perf_counter() - start) / len(sample)
        for source in calculated:
            seconds += float(np.nanmean(self.store.values_of(f"dft_seconds@{source}", self.ids)))
        return seconds


def regressor_settings(descriptor: Descriptor, model: str) -> dict[str, Any]:
    """The fields of a `RunRecord` that make a run stale when they change."""
    return {
        "model": model,
        "parameters": model_settings(model, descriptor),
        "descriptor": descriptor.describe(),
        # Read-outs of single atoms are faster to compute than to read, so none are stored.
        "features": descriptor.key if MODELS[model].takes_features else None,
        "training_version": TRAINING_VERSION,
    }
