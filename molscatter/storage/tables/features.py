"""A store's feature sets."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.storage.engine.segment import Arrays
from molscatter.storage.engine.snapshot import ABSENT, Ids
from molscatter.storage.engine.state import FEATURES, FeatureEntry
from molscatter.storage.records import FeatureSet, Provenance
from molscatter.storage.tables.labels import require_known
from molscatter.storage.tables.molecules import MoleculeStore
from molscatter.storage.tables.offers import new_positions, portable
from molscatter.storage.tables.sources import credit


class FeatureStore(MoleculeStore):
    def add_features(
        self, preset: Provenance, labels: Arrays, ids: ArrayLike, values: ArrayLike
    ) -> int:
        """Store the rows (molecules, features) that are new. Each label is (features,)."""
        ids, values = np.asarray(ids, np.int64), np.asarray(values, np.float32)
        if len(values) != len(ids) or any((len(a),) != values.shape[1:] for a in labels.values()):
            raise TypeError(f"{values.shape} features do not match their ids or their labels")
        table = FEATURES + preset.settings.key
        with self.transaction() as draft:
            require_known(draft, ids)
            new = new_positions(draft, table, ids)
            if len(new):
                draft.append(table, {"id": ids[new], "values": values[new]})
                if table not in draft.state.features:
                    draft.state.features[table] = FeatureEntry(
                        name=preset.name,
                        settings=preset.settings.describe(),
                        labels=draft.write(f"{table}-labels", portable(labels)),
                    )
                entry = draft.state.features[table]
                entry.name = preset.name
                credit(entry.versions, preset.versions, len(new))
        return len(new)

    def missing_features(self, key: str, ids: ArrayLike | None = None) -> Ids:
        """Of those molecules, or of all, the ones that the feature set lacks."""
        ids = self.ids() if ids is None else np.asarray(ids, np.int64)
        return ids[self.snapshot().find(FEATURES + key, ids) == ABSENT]

    def features(self, key: str, ids: ArrayLike) -> NDArray[np.float32]:
        """(molecules, features), in the order given. Memory beyond the result is one chunk."""
        snapshot = self.snapshot()
        return snapshot.take(FEATURES + key, "values", snapshot.require(FEATURES + key, ids))

    def featurized(self, key: str) -> Ids:
        """The molecules that the feature set has."""
        return self.snapshot().column(FEATURES + key, "id")

    def feature_labels(self, key: str) -> dict[str, NDArray[Any]]:
        """What each feature is: by name, such as `channel` or `scale`, an array (features,)."""
        return self.snapshot().state.features[FEATURES + key].labels.open(self.path).read_all()

    def feature_sets(self) -> list[FeatureSet]:
        """Oldest first."""
        snapshot = self.snapshot()
        return [
            FeatureSet(
                key=table.removeprefix(FEATURES),
                name=entry.name,
                settings=deepcopy(entry.settings),
                versions=tuple(deepcopy(entry.versions)),
                molecules=snapshot.count(table),
                width=snapshot.state.tables[table].columns["values"].shape[0],
            )
            for table, entry in snapshot.state.features.items()
        ]

    def drop_features(self, key: str) -> None:
        """Delete a feature set for good. It can be computed again."""
        with self.transaction() as draft:
            draft.state.drop(FEATURES + key)
