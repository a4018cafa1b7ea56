"""Strip molecules of their hydrogens, and count how often the reader puts them back rightly.

python benchmarks/hydrogens.py qm9_test_2k.extxyz.gz
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from molscatter.chem.readers import read_molecules, read_records
from molscatter.molecules.bonds import graph_keys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    molecules = list(read_molecules(parser.parse_args().file))
    outcomes: Counter[str] = Counter()
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "bare.xyz")).open("w") as file:
            for molecule in molecules:
                atoms = molecule.to_atoms()[molecule.numbers > 1]
                print(f"{len(atoms)}\n", file=file)
                file.writelines(f"{atom.symbol} {atom.x} {atom.y} {atom.z}\n" for atom in atoms)
        for molecule, record in zip(
            molecules, read_records([path], add_hydrogens=True), strict=True
        ):
            if record.molecule is None:
                outcomes["refused"] += 1
            elif len(set(graph_keys([molecule, record.molecule]))) == 1:
                outcomes["right"] += 1
            else:
                outcomes["wrong, with a note" if record.notes else "wrong, silently"] += 1
    for outcome, count in outcomes.most_common():
        print(f"{outcome}: {count} of {len(molecules)}")


if __name__ == "__main__":
    main()
