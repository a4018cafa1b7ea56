"""Molecules, their properties, features and training runs, in one folder."""

from molscatter.storage.tables.features import FeatureStore
from molscatter.storage.tables.labels import LabelStore
from molscatter.storage.tables.removals import RemovalStore
from molscatter.storage.tables.runs import RunStore


class Store(LabelStore, FeatureStore, RunStore, RemovalStore):
    """Every call sees the latest committed state, and every write is whole or absent.

    Threads and processes may share it.

    Args:
        path: The folder. It appears with the first write.
    """
