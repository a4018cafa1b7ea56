"""Compute the features that the store lacks."""

from numpy.typing import ArrayLike

from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.features.presets import DEFAULT_PRESET, find_preset
from molscatter.molecules.molecule import naming
from molscatter.output.progress import progress_bar
from molscatter.steps.densities import with_densities, with_origin
from molscatter.storage.records import Provenance, versions_of
from molscatter.storage.store import Store


def featurize(store: Store, preset: str | None = None, engine: str = "torch") -> int:
    """Store a preset's features for the molecules that lack them, and return how many did."""
    preset = preset or DEFAULT_PRESET
    descriptor = find_preset(preset, engine)
    elements = store.require_molecules().elements()
    descriptor = descriptor.for_data(elements, int(store.column("size").max()))
    descriptor = with_origin(store, descriptor, elements)
    return complete_features(store, preset, descriptor)


def complete_features(
    store: Store, preset: str, descriptor: Descriptor, *, ids: ArrayLike | None = None
) -> int:
    """Store the features that those molecules, or all, lack. Returns how many lacked them."""
    provenance = Provenance(preset, descriptor, versions_of("torch"))
    missing = store.missing_features(descriptor.key, ids)
    labels = descriptor.labels()
    with progress_bar(f"featurizing ({preset})", len(missing)) as advance:
        for batch in store.batches(missing, descriptor.molecules_per_write):
            batch = with_densities(store, descriptor, batch)
            for molecule in batch:
                with naming(molecule):
                    descriptor.check(molecule)
            values = compute_features(descriptor, batch)
            store.add_features(provenance, labels, [m.id for m in batch], values)
            advance(len(batch))
    return len(missing)
