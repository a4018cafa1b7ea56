import signal
import subprocess
import sys
import time

import pytest
from rdkit import Chem

from molscatter.chem.generation import search
from molscatter.models.minima import conformers
from molscatter.scattering import cores

COMMAND = """
import time
from rdkit import Chem
from molscatter import cli

def search():
    slowly = Chem.SubstructMatchParameters()
    slowly.setExtraFinalCheck(lambda *_: bool(print(flush=True) or time.sleep(0.1)))
    Chem.MolFromSmiles("C" * 100).HasSubstructMatch(Chem.MolFromSmarts("CC"), slowly)

def sleep():
    print(flush=True)
    time.sleep(600)

cli.app.command()(search)
cli.app.command()(sleep)
cli.main()
"""


@pytest.mark.parametrize("activity", ["search", "sleep"])
def test_one_ctrl_c_stops_a_command_whatever_it_is_doing(activity):
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND, activity],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(timeout=20) == 130
        finally:
            process.kill()


def test_ctrl_c_still_works_in_python_after_a_search_for_conformers(monkeypatch):
    def overlapping_search(delay):
        time.sleep(delay)
        slowly = Chem.SubstructMatchParameters()
        slowly.setExtraFinalCheck(lambda *_: not time.sleep(0.4))
        Chem.MolFromSmiles("CC").HasSubstructMatch(Chem.MolFromSmarts("C"), slowly)

    monkeypatch.setattr(cores, "thread_count", lambda: 2)
    monkeypatch.setattr(search, "low_conformers", overlapping_search)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        conformers._searched([0, 0.2])
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
