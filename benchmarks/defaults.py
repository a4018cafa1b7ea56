"""What default settings give on the inputs that users bring, through a store and `train`.

    python benchmarks/defaults.py DATA [SECTION ...] [--from-scratch]

DATA is as for accuracy.py. The sections are smiles, wrong-label and delta.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rdkit import Chem

from molscatter import MolscatterError, load_model
from molscatter.chem.perception import smiles_of
from molscatter.chem.readers import from_smiles, read_molecules
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, ENERGY_UNIT, Quantity
from molscatter.steps.train import train
from molscatter.storage.store import Store

FROM_SCRATCH = "--from-scratch" in sys.argv


def trained(molecules, **options):
    with TemporaryDirectory() as folder:
        store = Store(folder)
        quantities = {ATOMIZATION_ENERGY: Quantity(ENERGY_UNIT, is_energy=True)}
        store.add(molecules, source="data", quantities=quantities)
        result = train(store, folds=0, from_scratch=FROM_SCRATCH, **options)
        return load_model(result.model_path), result.record


def show(title, model, inputs, labelled):
    """`inputs` stand for the `labelled` molecules. One that is None, or refused, is counted."""
    rows = [row for row, each in enumerate(inputs) if each and model.composition.covers(each)]
    found = model.assess([inputs[row] for row in rows])
    errors = np.abs(found.value - [labelled[row].properties[ATOMIZATION_ENERGY] for row in rows])
    print(
        f"{title:44} MAE {errors.mean():.3f}, coverage {np.mean(errors <= found.half_width):.1%}, "
        f"flagged {found.unfamiliar.mean():.1%}, no answer for {len(inputs) - len(rows)}",
        flush=True,
    )


def built(molecule, stereo):
    text = smiles_of(molecule)
    try:
        return text and from_smiles(Chem.CanonSmiles(text, useChiral=stereo))
    except MolscatterError:
        return None


def qm9(data, count):
    training = list(read_molecules(data / "qm9_train_10k.extxyz.gz"))[:count]
    return training, list(read_molecules(data / "qm9_test_2k.extxyz.gz"))


def smiles(data):
    training, test = qm9(data, 2000)
    model, record = trained(training)
    print(f"train states an MAE of {record.smiles_mae:.3f} from SMILES")
    show("QM9 from 2000, DFT geometries", model, test, test)
    show("as SMILES", model, [built(molecule, True) for molecule in test], test)
    show("as SMILES without stereochemistry", model, [built(m, False) for m in test], test)
    unmarked = [built(molecule, True) for molecule in test]
    unmarked = [each and replace(each, geometry="as given") for each in unmarked]
    show("as force-field geometries from elsewhere", model, unmarked, test)


def wrong_label(data):
    training, test = qm9(data, 400)
    show("QM9 from 400", trained(training, smiles=False)[0], test, test)
    for row in (0, 100, 200):
        spoiled = list(training)
        spoiled[row] = replace(training[row], properties={ATOMIZATION_ENERGY: 0.0})
        model, record = trained(spoiled, smiles=False)
        named = [suspect.name for suspect in record.suspects]
        show(f"with {training[row].name} at 0", model, test, test)
        print(f"    train names {named}")


def delta(data):
    molecules = list(read_molecules(data / "qm7.extxyz.gz"))
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(molecules))
        training, test = ([molecules[row] for row in rows] for rows in np.split(order, [1000]))
        model, _ = trained(training, delta="gfn2-xtb", smiles=False)
        show(f"QM7 from 1000, on GFN2-xTB, draw {seed}", model, test, test)


SECTIONS = {"smiles": smiles, "wrong-label": wrong_label, "delta": delta}

if __name__ == "__main__":
    for name in [word for word in sys.argv[2:] if word != "--from-scratch"] or SECTIONS:
        SECTIONS[name](Path(sys.argv[1]))
