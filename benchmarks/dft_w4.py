"""PBE0/def2-QZVPPD atomization energies beside Q-Chem's, on the small molecules of W4-17.

python benchmarks/dft_w4.py w4_17.extxyz
"""

import argparse
import tempfile
from pathlib import Path

import ase.io
import numpy as np

from molscatter.chem.dft import Method
from molscatter.molecules.molecule import Molecule
from molscatter.steps.label import label
from molscatter.storage.store import Store

LIMIT = 0.2  # kcal/mol


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    frames = ase.io.read(parser.parse_args().data, ":")
    frames = [atoms for atoms in frames if len(atoms) <= 4 and not atoms.info["multireference"]]
    fields = "charge", "multiplicity", "name"
    molecules = [Molecule(a.numbers, a.positions, **{f: a.info[f] for f in fields}) for a in frames]
    ids = [molecule.id for molecule in molecules]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store"))
        store.add(molecules)
        label(store, Method("pbe0", "def2-qzvppd"))
        errors = store.values_of("atomization_energy", ids) - [a.info["pbe0"] for a in frames]
        spins = store.values_of("spin_squared", ids)

    print("name, difference (kcal/mol), <S²>")
    for row in np.argsort(-np.abs(errors)):
        print(f"{molecules[row].name:16} {errors[row]:7.3f} {spins[row]:.3f}")
    sizes = np.abs(errors)
    print(f"{np.sum(sizes <= LIMIT)} of {len(sizes)} within {LIMIT} kcal/mol", end="; ")
    print(f"mean {sizes.mean():.3f}, worst {sizes.max():.3f}")


if __name__ == "__main__":
    main()
