import signal
import subprocess
import sys
import time

import pytest

from molscatter.chem.readers import from_smiles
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
    monkeypatch.setattr(cores, "thread_count", lambda: 4)
    molecules = [from_smiles("CCCOCC" + "C" * extra) for extra in range(4)]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        conformers._searched(3 * molecules)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
