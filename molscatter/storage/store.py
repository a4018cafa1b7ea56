"""Molecules, their properties, features and training runs, in one folder."""

from molscatter.storage.features import FeatureStore
from molscatter.storage.labels import LabelStore
from molscatter.storage.runs import RunStore


class Store(LabelStore, FeatureStore, RunStore):
    """Every call sees the latest committed state, and every write is whole or absent.

    The folder appears with the first write. Threads and processes may share it.
    """
