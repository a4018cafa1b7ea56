"""Compute the features that the store lacks."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from molscatter.errors import unknown
from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import ENGINES, compute_features
from molscatter.features.presets import DEFAULT_PRESET, find_preset
from molscatter.molecules.molecule import naming
from molscatter.output.progress import progress_bar
from molscatter.settings import Settings
from molscatter.steps import preparing
from molscatter.storage.records import Provenance, versions_of
from molscatter.storage.store import Store

BATCH = {"torch": 500, "kymatio": 10}  # molecules to a write, so that a kill costs little


@dataclass(frozen=True)
class ByKymatio(Settings):
    """Keeps Kymatio's features apart from ours: a model would feel the difference."""

    kind = "ByKymatio"

    features: dict[str, Any]


def featurize(store: Store, preset: str | None = None, engine: str = "torch") -> int:
    """Returns how many molecules were computed."""
    preset = preset or DEFAULT_PRESET
    descriptor = find_preset(preset)
    elements = store.require_molecules().elements()
    descriptor = descriptor.for_data(elements, int(store.column("size").max()))
    descriptor = preparing.with_origin(store, descriptor, elements)
    return complete_features(store, preset, descriptor, engine)[1]


def feature_settings(descriptor: Descriptor, engine: str) -> Settings:
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    return descriptor if engine == "torch" else ByKymatio(descriptor.describe())


def complete_features(
    store: Store, preset: str, descriptor: Descriptor, engine: str, ids: ArrayLike | None = None
) -> tuple[str, int]:
    """Returns the feature set's key, and how many of those molecules (or of all) it lacked."""
    settings = feature_settings(descriptor, engine)
    provenance = Provenance(preset, settings, versions_of("torch"))
    missing, labels = store.missing_features(settings.key, ids), descriptor.labels()
    with progress_bar(f"featurizing ({preset})", len(missing)) as advance:
        for batch in store.batches(missing, BATCH[engine]):
            batch = preparing.with_densities(store, descriptor, batch)
            for molecule in batch:
                with naming(molecule):
                    descriptor.check(molecule)
            values = compute_features(descriptor, batch, engine)
            store.add_features(provenance, labels, [m.id for m in batch], values)
            advance(len(batch))
    return settings.key, len(missing)
