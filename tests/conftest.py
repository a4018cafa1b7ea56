import gc
import subprocess
import sys

import pytest
from hypothesis import settings

from molscatter.workers import Pool, run_here
from tests.commands import Command

gc.set_threshold(100_000)  # as the command line does: torch and Prefect make millions of objects
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shipped_start():
    """In this process, models start from nothing unless a test asks for `with_organic`."""
    from molscatter.models.training import start

    shipped = start.shipped_start
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(start, "shipped_start", lambda: None)
        yield shipped


@pytest.fixture
def with_organic(shipped_start, monkeypatch):
    monkeypatch.setattr("molscatter.models.training.start.shipped_start", shipped_start)


@pytest.fixture(scope="module")
def quick_dft():
    """For modules that only need some labels. Jobs run in this process, on the coarsest grid."""
    from molscatter.chem.dft.hamiltonian import Grid, Hamiltonian

    use_grid = Hamiltonian.use_grid
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Hamiltonian, "use_grid", lambda self, _: use_grid(self, Grid.DRAFT))
        patch.setattr(Pool, "run", lambda _, *arguments, **options: run_here(*arguments, **options))
        yield


@pytest.fixture
def cli(tmp_path):
    """Runs `molscatter` as a user would, in an empty folder."""
    return lambda *arguments: Command(arguments, tmp_path).finished()


@pytest.fixture
def imports_of():
    """The packages that a fresh interpreter loads to run some code."""

    def run(code):
        script = f"{code}\nimport sys; print('\\n', *sys.modules)"
        output = subprocess.check_output([sys.executable, "-c", script], text=True)
        return {name.partition(".")[0] for name in output.splitlines()[-1].split()}

    return run
