"""Small contents for stores. `python -m tests.storage.samples DIR` writes the format fixture."""

import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.settings import Settings
from molscatter.storage.records import Failure, Label, Provenance
from molscatter.storage.store import Store
from molscatter.storage.upkeep import compact


@dataclass(frozen=True)
class Method(Settings):
    kind = "Method"

    xc: str = "pbe0"


@dataclass(frozen=True)
class Preset(Settings):
    kind = "Preset"

    scales: int = 3


METHOD = Provenance("pbe0/def2-svp", Method(), {"pyscf": "2.15.0"})
PRESET = Provenance("tiny", Preset(), {"torch": "2.13.0"})
LABELS = {"channel": np.array(["full", "core", "full"]), "scale": np.array([0.5, 1.0, 2.0])}


def chain(number, **fields):
    """A row of 2, 4 or 6 hydrogens that differs for each number."""
    count = 2 + 2 * (number % 3)
    positions = np.outer(np.arange(count), [0, 0, 0.7 + 1e-5 * number])
    return Molecule([1] * count, positions, **({"name": f"m{number}"} | fields))


def features_of(ids):
    return (np.asarray(ids)[:, None] % [101, 103, 107]).astype(np.float32)


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def valued(values, column="e"):
    return [chain(n, properties={column: value}) for n, value in values.items()]


def write(store, numbers, report=None):
    """Many small writes of each kind. Each finished number is sent down the pipe."""
    if report:  # a background job inherits Ctrl-C as ignored
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for n in numbers:
        molecule = chain(n, properties={"n": n})
        store.add([molecule])
        store.add_labels(METHOD, [Label(molecule.id, {"atomization_energy": -n})])
        store.add_features(PRESET, LABELS, [molecule.id], features_of([molecule.id]))
        if n % 7 == 6:
            compact(store)
        if report:
            report.send(n)


def fill(store):
    """Six molecules, with something of everything that a store holds."""
    molecules = [chain(i, properties={"atomization_energy": -100.5 - i}) for i in range(3)]
    molecules += [
        chain(3),
        chain(4),
        chain(5, name="ø 007", charge=1, multiplicity=2, smiles="[H]"),
    ]
    store.add(
        molecules, source="paper", quantities={"atomization_energy": Quantity("kcal/mol", True)}
    )
    ids = store.ids()
    store.add_atom_references(METHOD, {"H": {"energy": -0.501}})
    store.add_failures(METHOD, [Failure(ids[2], "timed out"), Failure(ids[4], "no SCF", "log")])
    labels = [
        Label(ids[2], {"atomization_energy": -1.25, "gap": 9.5}),
        Label(ids[3], {"atomization_energy": -2.25}, np.array([[0, 0, 0.1], [0, 0, -0.1]])),
    ]
    store.add_labels(
        METHOD,
        labels,
        {"atomization_energy": Quantity("kcal/mol", True, "forces"), "gap": Quantity("eV")},
    )
    store.add_features(PRESET, LABELS, ids[1:], features_of(ids[1:]))
    with TemporaryDirectory() as folder:
        (model := Path(folder, "model")).write_bytes(b"opaque")
        run = store.add_run("first", "gap", {"scores": {"mae": 0.5}}, {"ids": ids[:2]}, model)
    store.make_current(run)
    return store


if __name__ == "__main__":
    fill(Store(sys.argv[1]))
