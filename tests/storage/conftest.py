import shutil

import pytest

from molscatter.storage.store import Store
from tests.storage.samples import fill


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return fill(Store(tmp_path_factory.mktemp("original")))


@pytest.fixture
def filled(original, tmp_path):
    return Store(shutil.copytree(original.path, tmp_path / "store"))
