import os
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.commands import PATIENCE, Command

HOLD_A_SERVER = """
import os, sys
from molscatter.flows import server
server.connect()
print(os.environ["PREFECT_API_URL"], os.environ["PREFECT_API_AUTH_STRING"], flush=True)
sys.stdin.read()
"""


class Api:
    def __init__(self, url, password):
        self.url, self.password = url, password
        self.environment = {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password}

    def list(self, kind, **filters):
        auth = tuple(self.password.split(":"))
        response = httpx.post(
            f"{self.url}/{kind}/filter", json=filters, auth=auth, timeout=PATIENCE
        )
        return response.raise_for_status().json()


class User:
    """Starts programs with an empty home and temporary folder, and finds all that they spawn."""

    Api = Api

    def __init__(self, folder):
        self.folder, self.home, self.scratch = folder, folder / "home", folder / "tmp"
        self.home.mkdir()
        self.scratch.mkdir()
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
        self.environment |= {"HOME": str(self.home), "TMPDIR": str(self.scratch)}

    def start(self, *arguments, module="molscatter"):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, recipe, environment=None, *, command="run", prepare=None):
        (self.folder / "recipe.toml").write_text(recipe)
        environment = self.environment | (environment or {})
        return Command([command, "recipe.toml"], self.folder, environment, prepare).finished()

    def processes(self):
        """Orphans too: they keep the home that this user was given."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return result


@pytest.fixture
def user(tmp_path):
    yield (user := User(tmp_path))
    for process in user.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture(scope="session")
def api():
    """One server for every test that is not about starting one."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    command, pipe = [sys.executable, "-c", HOLD_A_SERVER], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as holder:
        yield Api(*holder.stdout.readline().split())


@pytest.fixture
def tiny():
    """A recipe that takes seconds. It ends inside [label]."""
    return """
[generate]
elements = ["C", "N", "O"]
max_heavy = 3
count = 16

[train]
preset = "readout"
model = "ridge"
from_scratch = true
folds = 0
out = "energy.model"

[label]
xc = "svwn"
basis = "sto-3g"
"""


@pytest.fixture
def by_xtb(tiny):
    """The same, for tests that are not about labels."""
    return tiny.partition("[label]")[0] + '[label]\nmethod = "gfn2-xtb"\n'
