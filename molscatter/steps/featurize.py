"""Compute the features that the store lacks."""

from numpy.typing import ArrayLike

from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.features.presets import DEFAULT_PRESET, find_preset, with_engine
from molscatter.features.reference.kymatio_engine import ByKymatio as ByKymatio
from molscatter.molecules.molecule import naming
from molscatter.output.progress import progress_bar
from molscatter.steps.densities import with_densities, with_origin
from molscatter.storage.records import Provenance, versions_of
from molscatter.storage.store import Store


def featurize(store: Store, preset: str | None = None, engine: str = "torch") -> int:
    """Returns how many molecules were computed."""
    preset = preset or DEFAULT_PRESET
    descriptor = find_preset(preset, engine)
    elements = store.require_molecules().elements()
    descriptor = descriptor.for_data(elements, int(store.column("size").max()))
    descriptor = with_origin(store, descriptor, elements)
    return complete_features(store, preset, descriptor)[1]


def feature_settings(descriptor: Descriptor, engine: str) -> Descriptor:
    """Going: use `find_preset(name, engine)`."""
    return with_engine(descriptor, engine)


def complete_features(
    store: Store,
    preset: str,
    descriptor: Descriptor,
    engine: str = "torch",
    ids: ArrayLike | None = None,
) -> tuple[str, int]:
    """Returns the feature set's key, and how many of those molecules (or of all) it lacked."""
    descriptor = with_engine(descriptor, engine)
    provenance = Provenance(preset, descriptor, versions_of("torch"))
    missing, labels = store.missing_features(descriptor.key, ids), descriptor.labels()
    with progress_bar(f"featurizing ({preset})", len(missing)) as advance:
        for batch in store.batches(missing, descriptor.molecules_per_write):
            batch = with_densities(store, descriptor, batch)
            for molecule in batch:
                with naming(molecule):
                    descriptor.check(molecule)
            values = compute_features(descriptor, batch)
            store.add_features(provenance, labels, [m.id for m in batch], values)
            advance(len(batch))
    return descriptor.key, len(missing)
