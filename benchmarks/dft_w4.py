"""PBE0/def2-QZVPPD atomization energies beside Q-Chem's, on the small molecules of W4-17.

python benchmarks/dft_w4.py w4_17.extxyz
"""

import argparse
import tempfile
from pathlib import Path

import ase.io
import numpy as np

from molscatter.chem.dft import Method
from molscatter.molecule import UNSTATED, Molecule
from molscatter.steps.label import label
from molscatter.storage.store import Store

LIMIT = 0.2  # kcal/mol


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--xc", choices=["pbe0", "b3lyp"], default="pbe0")
    parser.add_argument("--find-spin", action="store_true", help="withhold the multiplicities")
    arguments = parser.parse_args()

    frames = ase.io.read(arguments.data, ":")
    frames = [atoms for atoms in frames if len(atoms) <= 4 and not atoms.info["multireference"]]
    stated = np.array([atoms.info["multiplicity"] for atoms in frames])
    molecules = [
        Molecule(atoms.numbers, atoms.positions, atoms.info["charge"], spin, atoms.info["name"])
        for atoms, spin in zip(
            frames, stated * 0 + UNSTATED if arguments.find_spin else stated, strict=True
        )
    ]
    ids = [molecule.id for molecule in molecules]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store"))
        store.add(molecules)
        label(store, Method(arguments.xc, "def2-qzvppd"))
        columns = "atomization_energy", "dft_multiplicity", "spin_squared"
        energies, found, spins = (store.values_of(column, ids) for column in columns)

    errors = energies - [atoms.info[arguments.xc] for atoms in frames]
    print("name, error (kcal/mol), multiplicity stated, found, <S²>")
    for i in np.argsort(-np.abs(errors)):
        print(f"{molecules[i].name:16} {errors[i]:7.3f} {stated[i]} {found[i]:.0f} {spins[i]:.3f}")
    sizes = np.abs(errors)
    print(f"{np.sum(sizes <= LIMIT)} of {len(sizes)} within {LIMIT} kcal/mol", end="; ")
    print(f"mean {sizes.mean():.3f}, worst {sizes.max():.3f}")


if __name__ == "__main__":
    main()
