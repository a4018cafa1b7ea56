"""Plan the recomputation of features and models that are stale or damaged. No DFT is touched."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.features.presets import PRESETS, preset_like
from molscatter.models.densities.sources import ScfDensities
from molscatter.models.densities.training import SETTINGS
from molscatter.models.registry import MODELS
from molscatter.molecules.property_name import PropertyName
from molscatter.steps.bases import resolve_base
from molscatter.steps.densities import is_density
from molscatter.steps.featurize import complete_features
from molscatter.steps.runs import RunRecord, TrainingRequest
from molscatter.steps.train import train
from molscatter.steps.train_property import regressor_settings
from molscatter.storage.densities import density_source, with_density
from molscatter.storage.engine.state import FEATURES
from molscatter.storage.records import DamageError, FeatureSet, Run
from molscatter.storage.store import Store
from molscatter.storage.upkeep import Damage, drop_damaged, find_damage

type Ids = NDArray[np.int64]


@dataclass(frozen=True)
class WantedModel:
    """A call of `train`."""

    request: TrainingRequest
    ids: Ids | None = None
    promote: bool = True
    out: Path | None = None

    def train(self, store: Store) -> None:
        train(store, **vars(self.request), ids=self.ids, promote=self.promote, out=self.out)


@dataclass(frozen=True)
class Repair:
    description: str
    run: Callable[[], object]


def plan_rebuild(store: Store, wanted: Sequence[WantedModel] = ()) -> list[Repair]:
    """The repairs, in order. Planning changes nothing. `wanted` models are trained if they lack."""
    by_owner: dict[str, list[Damage]] = {}
    for damage in find_damage(store):
        if not damage.derived:
            raise damage.error  # whatever was computed from it would be incomplete
        by_owner.setdefault(damage.owner, []).append(damage)
    return [*_feature_repairs(store, by_owner), *_model_repairs(store, by_owner, wanted)]


def is_stale(run: Run) -> bool:
    """Whether its preset, its regressor or the way of training has changed since."""
    record = RunRecord.of(run)
    if record.is_operator:
        return record.parameters != SETTINGS
    if record.preset not in PRESETS or record.model not in MODELS or not record.descriptor:
        return True
    settings = regressor_settings(preset_like(record.preset, record.descriptor), record.model)
    return any(getattr(record, name) != value for name, value in settings.items())


def _feature_repairs(store: Store, damaged: dict[str, list[Damage]]) -> Iterator[Repair]:
    for features in store.feature_sets():
        damage = damaged.get(FEATURES + features.key, [])
        title = f"features {features.name} [{features.key}]"
        if features.name not in PRESETS:
            if damage:
                drop = partial(store.drop_features, features.key)
                yield Repair(f"discard {title}: damaged, and no preset has that name now", drop)
            continue
        settings = features.settings
        if settings.get("elements") == []:  # today's preset may have a channel for each
            settings = settings | {"elements": store.elements()}
        descriptor = preset_like(features.name, settings)
        stale = descriptor.key != features.key
        if stale or damage:
            cause = "the preset or its algorithm changed" if stale else "damaged"
            work = partial(_recompute, store, features, descriptor, damage)
            yield Repair(f"recompute {title}: {cause}", work)


def _recompute(store: Store, old: FeatureSet, descriptor: Descriptor, damage: list[Damage]) -> None:
    try:
        ids = store.featurized(old.key)
    except DamageError:
        ids = _treatable(store, descriptor)
    drop_damaged(store, damage)
    complete_features(store, old.name, descriptor, ids=ids)
    if descriptor.key != old.key:
        store.drop_features(old.key)


def _treatable(store: Store, descriptor: Descriptor) -> Ids:
    if descriptor.density_source == ScfDensities.kind:
        return with_density(store, density_source(store, descriptor.density_origin))
    if not descriptor.elements:
        return store.ids()
    known = set(descriptor.elements)
    return np.array([m.id for m in store.molecules() if known.issuperset(m.numbers)], np.int64)


def _model_repairs(
    store: Store, damaged: dict[str, list[Damage]], wanted: Sequence[WantedModel]
) -> Iterator[Repair]:
    fresh = [run for run in store.runs() if run.key not in damaged and not is_stale(run)]
    current = store.current_runs().values()
    for run in store.runs():
        title = f"the model of {run.target} from {run.time}"
        damage = damaged.get(run.key, [])
        again = _training_of(run) if run in current and run not in fresh else None
        if again and _has_labels(store, again.request):
            cause = "damaged" if damage else "its features or its algorithm changed"
            yield Repair(f"retrain {title}: {cause}", partial(_retrain, store, again, damage))
        elif damage:
            lost = "labels were removed" if again else "settings are lost"
            advice = f"; its {lost}, so run `molscatter train`" if run in current else ""
            yield Repair(f"discard {title}: damaged{advice}", partial(drop_damaged, store, damage))
    for model in wanted:
        if not any(_answers(store, run, model.request) for run in fresh):
            description = f"train a model of {model.request.target}: none has the recipe's settings"
            yield Repair(description, partial(model.train, store))


def _has_labels(store: Store, request: TrainingRequest) -> bool:
    """Whether its target and its base are still in the store."""
    try:
        if is_density(request.target):
            code = density_source(store, PropertyName.parse(request.target).source or None)
            return len(with_density(store, code)) > 0
        for name in filter(None, (request.target, request.delta)):
            store.resolve(name)
    except MolscatterError:
        return False
    return True


def _answers(store: Store, run: Run, wanted: TrainingRequest) -> bool:
    record = RunRecord.of(run)
    asked = record.request
    if (asked.preset, asked.model, asked.folds) != (wanted.preset, wanted.model, wanted.folds):
        return False
    if asked.start != wanted.start or (wanted.from_scratch and record.started_from):
        return False
    if is_density(wanted.target):
        return run.target.startswith(wanted.target)
    known = store.resolve(wanted.target)
    try:
        delta = resolve_base(store, known, wanted.delta).qualified if wanted.delta else None
    except MolscatterError:  # `train` computes the base, or says what is wrong with it
        return False
    return (run.target, asked.delta, asked.smiles) == (known.qualified, delta, wanted.smiles)


def _training_of(run: Run) -> WantedModel | None:
    """What the run was asked for, with defaults in place of names that no longer exist."""
    try:
        request = RunRecord.of(run).request
        was_limited = "requested_ids/zarr.json" in run.segment.checksums
        ids = run.segment.read("requested_ids") if was_limited else None
    except DamageError:
        return None
    preset = request.preset if request.preset in PRESETS else None
    model = request.model if request.model in MODELS else None
    return WantedModel(replace(request, preset=preset, model=model), ids=ids)


def _retrain(store: Store, model: WantedModel, damage: list[Damage]) -> None:
    drop_damaged(store, damage)
    model.train(store)
