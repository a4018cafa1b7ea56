"""Training the density operator on the store's SCF densities."""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from molscatter.density import DENSITY
from molscatter.errors import MolscatterError
from molscatter.models.densities.model import OPERATOR
from molscatter.models.densities.training import SETTINGS, errors_of, fit_operator
from molscatter.models.training.blueprint import groups_of
from molscatter.models.validation.evaluation import Scores
from molscatter.molecules.property_name import PropertyName
from molscatter.steps.folds import held_out_sets
from molscatter.steps.label_changes import label_arrays
from molscatter.steps.runs import RunRecord, Trained, TrainingRequest, id_arrays, run_key
from molscatter.storage.densities import density_source, read_densities, with_density
from molscatter.storage.store import Store

MAX_TESTED = 500  # each takes a fine grid


class DensityTraining:
    """As `PropertyTraining`.

    The first fold is held out for good, so that a model on learned densities can be tested.
    """

    def __init__(self, store: Store, request: TrainingRequest, ids: ArrayLike | None) -> None:
        self.store = store
        self.requested_ids = ids
        code = density_source(store, PropertyName.parse(request.target).source or None)
        self.source = store.sources()[code]
        self.request = replace(request, target=str(PropertyName(DENSITY, self.source.name)))
        self.ids = np.sort(with_density(store, code))
        if ids is not None:
            self.ids = self.ids[np.isin(self.ids, ids)]
        groups = groups_of(store.column("graph", self.ids), "a density")
        tests = held_out_sets(store, self.ids, groups, request.folds)
        self.test = tests[0] if tests else np.empty(0, np.intp)
        self.rows = np.flatnonzero(~np.isin(groups, groups[self.test]))
        self.densities = list(read_densities(store, code, self.ids))
        terms = [density.signature for density in self.densities]
        self.key = run_key([SETTINGS, self.request.target], self.ids, self.test, *terms)

    def run(self) -> Trained:
        start = time.monotonic()
        pairs = zip(self.store.molecules(self.ids), self.densities, strict=True)
        molecules = [replace(molecule, density=density) for molecule, density in pairs]
        model = fit_operator([molecules[row] for row in self.rows], self.source.name)

        tested = [molecules[row] for row in self.test if model.composition.covers(molecules[row])]
        tested = tested[:MAX_TESTED]
        if len(self.test) and not tested:
            raise MolscatterError("no held-out molecule has only elements that the operator saw")
        scores = None
        if tested:
            learned, promolecular = errors_of(model, tested).T
            scores = Scores.of(learned, promolecular)
        record = RunRecord(
            request=self.request,
            model=OPERATOR,
            preset="promolecular",
            parameters=dict(SETTINGS),
            unit="of the electrons",
            n=len(self.rows),
            folds=1 if tested else 0,
            tested=len(tested),
            scores=scores,
            seconds=round(time.monotonic() - start, 1),
        )
        arrays = id_arrays(self.ids[self.rows], self.requested_ids)
        arrays |= label_arrays(self.store, self.request, self.ids[self.rows])
        return Trained(key=self.key, record=record, arrays=arrays, model=model)
