"""A store's feature sets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.storage import ingest
from molscatter.storage.manifest import open_segment
from molscatter.storage.molecules import MoleculeStore, rows_of
from molscatter.storage.records import (
    FeatureSet,
    Provenance,
)
from molscatter.storage.segment import Arrays
from molscatter.storage.snapshot import ABSENT, Ids

FEATURES = "features-"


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
            rows_of(draft, "molecules", ids)
            if len(new := ingest.new_rows(draft, table, ids)):
                draft.append(table, {"id": ids[new], "values": values[new]})
                record = draft.state["tables"][table]
                if "labels" not in record:
                    record["labels"] = draft.write(f"{table}-labels", ingest.portable(labels), {})
                record |= {"name": preset.name, "settings": preset.settings.describe()}
                ingest.credit(record, preset.versions, len(new))
        return len(new)

    def missing_features(self, key: str, ids: ArrayLike | None = None) -> Ids:
        """Of those molecules, or of all, the ones that the feature set lacks."""
        ids = self.ids() if ids is None else np.asarray(ids, np.int64)
        return ids[self.snapshot().find(FEATURES + key, ids) == ABSENT]

    def features(self, key: str, ids: ArrayLike) -> NDArray[np.float32]:
        """(molecules, features), in the order given. Memory beyond the result is one chunk."""
        snapshot = self.snapshot()
        return snapshot.take(FEATURES + key, "values", rows_of(snapshot, FEATURES + key, ids))

    def feature_labels(self, key: str) -> dict[str, NDArray[Any]]:
        entry = self.snapshot().state["tables"][FEATURES + key]["labels"]
        return open_segment(self.path, entry).read_all()

    def feature_sets(self) -> list[FeatureSet]:
        snapshot = self.snapshot()
        return [
            FeatureSet(
                table.removeprefix(FEATURES),
                record["name"],
                record["settings"],
                record["versions"],
                snapshot.length(table),
                record["columns"]["values"]["shape"][0],
            )
            for table, record in snapshot.state["tables"].items()
            if table.startswith(FEATURES)
        ]

    def drop_features(self, key: str) -> None:
        with self.transaction() as draft:
            draft.state["tables"].pop(FEATURES + key, None)
