"""Builds each molecule of some files again from its SMILES, and counts what comes out.

    python benchmarks/embedding.py qm9_test_2k.extxyz.gz [--cages]

With --cages it takes only those with a ring of three or four that shares atoms with two others.
"""

import sys
import time
from collections import Counter

from rdkit import Chem, rdBase

from molscatter.chem.perception import smiles_of
from molscatter.chem.readers import from_smiles, read_molecules
from molscatter.errors import MolscatterError


def is_cage(smiles):
    rings = [set(ring) for ring in Chem.GetSymmSSSR(Chem.MolFromSmiles(smiles))]
    fused = [sum(len(ring & other) > 1 for other in rings) - 1 for ring in rings if len(ring) < 5]
    return max(fused, default=0) >= 2


def main(arguments):
    rdBase.DisableLog("rdApp.warning")
    outcomes, seconds = Counter(), Counter()
    for molecule in read_molecules(*(path for path in arguments if path != "--cages")):
        smiles = smiles_of(molecule)
        if smiles is None:
            outcomes["no SMILES"] += 1
            print(molecule.name, "has no SMILES", flush=True)
            continue
        if "--cages" in arguments and not is_cage(smiles):
            continue
        start = time.process_time()
        try:
            outcome = from_smiles(smiles).geometry
        except MolscatterError as error:
            outcome = "refused"
            print(molecule.name, smiles, error, flush=True)
        outcomes[outcome] += 1
        seconds[outcome] += time.process_time() - start
    for outcome, count in outcomes.most_common():
        print(f"{outcome}: {count}, {1000 * seconds[outcome] / count:.1f} ms each")


if __name__ == "__main__":
    main(sys.argv[1:])
