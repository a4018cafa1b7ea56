"""Plan the recomputation of features and models that are stale or damaged. No DFT is touched."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from molscatter.features.descriptor import Descriptor
from molscatter.features.presets import PRESETS
from molscatter.models.registry import MODELS
from molscatter.steps.featurize import ByKymatio, complete_features, feature_settings
from molscatter.steps.preparing import resolve_base
from molscatter.steps.train import is_stale, train
from molscatter.steps.train_density import is_density
from molscatter.storage.densities import density_source, with_density
from molscatter.storage.features import FEATURES
from molscatter.storage.records import FeatureSet, Run
from molscatter.storage.segment import DamageError
from molscatter.storage.snapshot import Ids
from molscatter.storage.store import Store
from molscatter.storage.upkeep import Damage, drop_damaged, find_damage

Request = dict[str, Any]
"""Arguments of `train`."""


@dataclass(frozen=True)
class Job:
    description: str
    run: Callable[[], object]


def plan_rebuild(store: Store, wanted: Sequence[Request] = ()) -> list[Job]:
    """The jobs, in order. Planning changes nothing. `wanted` models are trained if they lack."""
    damage = find_damage(store)
    if lost := [item for item in damage if not item.derived]:
        raise lost[0].error  # whatever was computed from it would be incomplete
    by_owner: dict[str, list[Damage]] = {}
    for item in damage:
        by_owner.setdefault(item.owner, []).append(item)
    return [*_feature_jobs(store, by_owner), *_model_jobs(store, by_owner, wanted)]


def _feature_jobs(store: Store, damaged: dict[str, list[Damage]]) -> Iterator[Job]:
    for features in store.feature_sets():
        damage = damaged.get(FEATURES + features.key, [])
        title = f"features {features.name} [{features.key}]"
        if features.name not in PRESETS:
            if damage:
                drop = partial(store.drop_features, features.key)
                yield Job(f"discard {title}: damaged, and no preset has that name now", drop)
            continue
        by_kymatio = features.settings["kind"] == ByKymatio.kind
        settings = features.settings["features"] if by_kymatio else features.settings
        engine = "kymatio" if by_kymatio else "torch"
        elements = {"elements": settings["elements"] or store.elements()}
        descriptor = PRESETS[features.name].like(settings | elements)
        stale = feature_settings(descriptor, engine).key != features.key
        if stale or damage:
            cause = "the preset or its algorithm changed" if stale else "damaged"
            work = partial(_recompute, store, features, descriptor, engine, damage)
            yield Job(f"recompute {title}: {cause}", work)


def _recompute(
    store: Store, old: FeatureSet, descriptor: Descriptor, engine: str, damage: list[Damage]
) -> None:
    try:
        ids = store.snapshot().column(FEATURES + old.key, "id")
    except DamageError:
        ids = _treatable(store, descriptor)
    drop_damaged(store, damage)
    if complete_features(store, old.name, descriptor, engine, ids)[0] != old.key:
        store.drop_features(old.key)


def _treatable(store: Store, descriptor: Descriptor) -> Ids:
    if getattr(descriptor, "density", "") == "scf":
        return with_density(store, density_source(store, vars(descriptor)["origin"]))
    if not descriptor.elements:
        return store.ids()
    store = store.frozen()
    known, sizes = np.isin(store.column("numbers"), descriptor.elements), store.column("size")
    return store.ids()[np.logical_and.reduceat(known, np.cumsum(sizes) - sizes)]


def _model_jobs(
    store: Store, damaged: dict[str, list[Damage]], wanted: Sequence[Request]
) -> Iterator[Job]:
    fresh = [run for run in store.runs() if run.key not in damaged and not is_stale(run)]
    lacking = [each for each in wanted if not any(_answers(store, run, each) for run in fresh)]
    current = store.current_runs().values()
    for run in store.runs():
        title, damage = f"the model of {run.target} from {run.time}", damaged.get(run.key, [])
        if run in current and run not in fresh and (request := _request(run)):
            cause = "damaged" if damage else "its features or its algorithm changed"
            yield Job(f"retrain {title}: {cause}", partial(_retrain, store, request, damage))
        elif damage:
            advice = "; its settings are lost, so run `molscatter train`" if run in current else ""
            yield Job(f"discard {title}: damaged{advice}", partial(drop_damaged, store, damage))
    for request in lacking:
        description = f"train a model of {request['target']}: none has the recipe's settings"
        yield Job(description, partial(train, store, **request))


def _answers(store: Store, run: Run, request: Request) -> bool:
    asked = run.record["request"]
    same = all(asked[name] == request[name] for name in ("preset", "model", "folds"))
    if is_density(request["target"]):
        return same and run.target.startswith(request["target"])
    known = store.resolve(request["target"])
    base = resolve_base(store, known, request.get("delta"))
    return same and (run.target, asked.get("delta")) == (known.qualified, base and base.qualified)


def _request(run: Run) -> Request | None:
    """What the run was asked for, with defaults in place of names that no longer exist."""
    with suppress(DamageError):
        request = dict(run.record["request"])
        for name, known in (("preset", PRESETS), ("model", MODELS)):
            request[name] = request[name] if request[name] in known else None
        if "requested_ids/zarr.json" in run.segment.checksums:
            request["ids"] = run.segment.read("requested_ids")
        return request
    return None


def _retrain(store: Store, request: Request, damage: list[Damage]) -> None:
    drop_damaged(store, damage)
    train(store, **request)
