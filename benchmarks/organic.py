"""The shipped model on public test sets, beside GFN2-xTB and AIMNet2, and as a start for training.

python -m benchmarks.organic DATA [SECTION ...] [--peers AIMNET2] [--every N]

Energies are in kcal/mol. AIMNET2 is the file that `distillation` takes.
"""

import argparse
import csv
import resource
import time
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.simulation import MEV_PER_KCAL, call_times, read, survivors
from benchmarks.speed import cluster
from distillation.teacher import FREE_ATOMS, Teacher
from molscatter import Calculator, UnfamiliarWarning, fit, load_model
from molscatter.chem.generation.search import low_conformers
from molscatter.chem.methods.contract import TOTAL_ENERGY, Request
from molscatter.chem.readers import from_smiles
from molscatter.chem.rebuilding import rebuild
from molscatter.chem.xtb import XTB
from molscatter.models.minima.conformers import TOLERANCE, lowest_conformers
from molscatter.models.minima.descent import race
from molscatter.models.potential.frames import Frames
from molscatter.molecules.bonds import changed_bonds
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV

ORGANIC = load_model("organic")


def by_xtb(molecules):
    found = [XTB().compute(molecule, Request(forces=True)) for molecule in molecules]
    return np.array([own.values[TOTAL_ENERGY] for own in found]), [own.forces for own in found]


@cache
def surfaces(path):
    """Each gives the energies and forces of some molecules."""
    if not path:
        return {"organic": ORGANIC.surface}
    teacher = Teacher(path, torch.device("cpu"))

    def by_aimnet(molecules):
        frames, _ = teacher.labelled(Frames.of(molecules), [0])
        return frames.values, frames.by_frame(frames.forces)

    return {"organic": ORGANIC.surface, "AIMNet2": by_aimnet, "GFN2-xTB": by_xtb}


def covered(frames):
    pairs = ((atoms, Molecule.from_atoms(atoms)) for atoms in frames)
    return [(atoms, molecule) for atoms, molecule in pairs if ORGANIC.composition.covers(molecule)]


def spice(options):
    frames = [a for a in read(options.data, "transfer/spice") if a.info["subset"] == "pubchem"]
    frames, molecules = zip(*covered(frames), strict=True)
    reference = 1000 * np.concatenate([atoms.get_forces() for atoms in frames])
    for name, surface in surfaces(options.peers).items():
        errors = np.concatenate(surface(molecules)[1]) * MEV_PER_KCAL - reference
        print(f"  {name}: forces of {len(frames)} frames, MAE {np.abs(errors).mean():.0f} meV/Å")
    # SPICE's basis has diffuse functions, which shift each element's energy by a constant.
    totals = [a.get_potential_energy() - sum(map(FREE_ATOMS.get, a.numbers)) for a in frames]
    found = ORGANIC.assess(molecules)
    errors = np.abs(found.value - KCAL_PER_EV * np.array(totals))
    print(
        f"  atomization energies: MAE {errors.mean():.2f}, coverage "
        f"{np.mean(errors <= found.half_width):.0%}, flagged {found.unfamiliar.mean():.0%}"
    )


def relative(name, options):
    """Each molecule's mean error is removed."""
    families = defaultdict(list)
    for atoms, molecule in covered(read(options.data, f"transfer/{name}")):
        families[atoms.info["molecule"]].append((molecule, atoms.get_potential_energy()))
    chosen = [family for family in families.values() if len(family) > 1][:: options.every]
    molecules, reference = zip(*(pair for family in chosen for pair in family), strict=True)
    ends = np.cumsum([len(family) for family in chosen])[:-1]
    for peer, surface in surfaces(options.peers).items():
        errors = np.split(surface(molecules)[0] - KCAL_PER_EV * np.array(reference), ends)
        mae = np.abs(np.concatenate([own - own.mean() for own in errors])).mean()
        print(f"  {peer}: {len(chosen)} molecules, MAE {mae:.2f}")


def reactions(options):
    species = {a.info["name"]: a for a in read(options.data, "transfer/gscdb_species")}
    with (options.data / "transfer/gscdb_reactions.csv").open() as file:
        rows = list(csv.DictReader(file))
    for subset in ("ISO34", "S66"):
        own = [row for row in rows if row["subset"] == subset]
        terms = [row["stoichiometry"].split(",") for row in own]
        names = sorted({name for each in terms for name in each[1::2]})
        weights = np.zeros((len(own), len(names)))
        for row, each in enumerate(terms):
            np.add.at(
                weights[row], [names.index(n) for n in each[1::2]], np.array(each[::2], float)
            )
        molecules = [Molecule.from_atoms(species[name]) for name in names]
        reference = np.array([row["reference_kcal"] for row in own], float)
        for name, surface in surfaces(options.peers).items():
            errors = np.abs(weights @ surface(molecules)[0] - reference)
            print(f"  {subset}, {name}: MAE {errors.mean():.2f}")
        found = ORGANIC.assess(molecules)
        widths = np.sqrt(weights**2 @ found.half_width**2)  # as if the errors were independent
        coverage = np.mean(np.abs(weights @ found.value - reference) <= widths)
        print(f"  {subset}: coverage {coverage:.0%}, flagged {found.unfamiliar.mean():.0%}")


def score(model, test, labels):
    found = model.assess(test)
    errors = np.abs(found.value - labels)
    return f"MAE {errors.mean():.2f}, coverage {np.mean(errors <= found.half_width):.0%}"


def qm7(count, options):
    molecules = read(options.data, "qm7")
    for seed in range(3):
        drawn = [molecules[row] for row in np.random.default_rng(seed).permutation(len(molecules))]
        test = drawn[count :: options.every]
        labels = [atoms.info["atomization_energy"] for atoms in test]
        settings = {"from organic": {}}
        if options.peers:
            settings |= {"from scratch": {"from_scratch": True}, "on xTB": {"delta": "gfn2-xtb"}}
        for name, own in settings.items():
            model = fit(drawn[:count], smiles=False, **own)
            print(f"  draw {seed}, {name}: {score(model, test, labels)}")


def qm7_folds(options):
    molecules = read(options.data, "qm7")
    for fold in sorted({atoms.info["fold"] for atoms in molecules})[:: options.every]:
        model = fit([atoms for atoms in molecules if atoms.info["fold"] != fold], smiles=False)
        test = [atoms for atoms in molecules if atoms.info["fold"] == fold]
        labels = [atoms.info["atomization_energy"] for atoms in test]
        print(f"  fold {fold}: {score(model, test, labels)}", flush=True)


def qm9(options):
    """The default model of 10,000 molecules, and how fast it predicts, with intervals."""
    model = fit(read(options.data, "qm9_train_10k", 10_000 // options.every), smiles=False)
    test = read(options.data, "qm9_test_2k")
    print(f"  {score(model, test, [atoms.info['atomization_energy'] for atoms in test])}")
    start = time.perf_counter()
    model.assess(test)
    print(f"  {len(test) / (time.perf_counter() - start):.0f} molecules a second")


def smiles(options):
    """QM9 at its DFT geometries, then tested from bonds alone."""
    model = fit(read(options.data, "qm9_train_10k", 10_000 // options.every))
    test = read(options.data, "qm9_test_2k")[:: options.every]
    labels = np.array([atoms.info["atomization_energy"] for atoms in test])
    built = [rebuild(Molecule.from_atoms(atoms)) for atoms in test]
    is_built = [molecule is not None for molecule in built]
    print(f"  at DFT geometries: {score(model, test, labels)}")
    print(f"  from SMILES: {score(model, list(filter(None, built)), labels[is_built])}")


def drug_like(options):
    """Molecules of `conformers`, which training never saw, built from their bonds."""
    firsts = {a.info["molecule"]: m for a, m in covered(read(options.data, "transfer/conformers"))}
    return list(filter(None, map(rebuild, list(firsts.values())[::10])))[:50]


def drugs(options):
    built = drug_like(options)
    minima = lowest_conformers(ORGANIC.surface, built)
    # Where relaxing breaks every conformer, the one that was built comes back.
    intact = sum(
        not changed_bonds(before, after) and not np.array_equal(before.positions, after.positions)
        for before, after in zip(built, minima, strict=True)
    )
    print(f"  {intact} of {len(built)} relax with their bonds intact")
    moved = minima[:: options.every]
    print(f"  {survivors(moved, ORGANIC.surface, 5, 400)} of {len(moved)} survive 5 ps at 400 K")


def speed(options):
    calls = {"Calculator": Calculator(ORGANIC).get_forces}
    for name, surface in surfaces(options.peers).items():
        calls[name] = lambda atoms, surface=surface: surface([Molecule.from_atoms(atoms)])
    for text in ("CC(=O)Oc1ccccc1C(=O)O", "N" + "C(C)C(=O)N" * 8 + "C(C)C(=O)OC"):
        atoms = from_smiles(text).to_atoms()
        print(f"  {len(atoms)} atoms: {call_times(atoms, calls, repeats=15)}")


def large(options):
    """A step of dynamics on a drop of QM9's molecules, and the memory that it takes."""
    molecules = read(options.data, "qm9_test_2k", 300)
    calls = {"Calculator": Calculator(ORGANIC).get_forces}
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    drops = [cluster(molecules, size) for size in (1000, 2000, 4000)]
    for drop in drops:
        times = call_times(drop, calls, repeats=3)
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3
        print(f"  {len(drop)} atoms: {times}, {grown:.0f} MB", flush=True)
    if options.peers:
        by_aimnet = surfaces(options.peers)["AIMNet2"]
        calls["AIMNet2"] = lambda atoms: by_aimnet([Molecule.from_atoms(atoms)])
        print(f"  {len(drops[0])} atoms: {call_times(drops[0], calls, repeats=3)}")


def from_text(options):
    """SMILES to an energy, with the conformer search, beside the same conformers relaxed by xTB."""
    molecules = drug_like(options)[::5][:: options.every]
    texts = [molecule.smiles for molecule in molecules]
    ORGANIC.assess("CCO")
    with threadpool_limits(1):
        start = time.process_time()
        ORGANIC.assess(texts)
        ours = (time.process_time() - start) / len(texts)
        conformers = [low_conformers(from_smiles(text)) for text in texts]
        start = time.process_time()
        race(by_xtb, conformers, TOLERANCE)
        theirs = (time.process_time() - start) / len(texts)
    atoms = np.mean([len(molecule.numbers) for molecule in molecules])
    print(
        f"  {len(texts)} molecules of {atoms:.0f} atoms, on one core: {ours:.2f} s each; "
        f"relaxing their conformers by xTB takes {theirs:.1f} s, {theirs / ours:.1f}x"
    )


SECTIONS = {
    "spice": spice,
    "torsions": lambda options: relative("torsions", options),
    "conformers": lambda options: relative("conformers", options),
    "reactions": reactions,
    "qm7-100": lambda options: qm7(100, options),
    "qm7-1000": lambda options: qm7(1000, options),
    "qm7-folds": qm7_folds,
    "qm9": qm9,
    "smiles": smiles,
    "drugs": drugs,
    "speed": speed,
    "large": large,
    "from-text": from_text,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--peers", type=Path, metavar="AIMNET2")
    parser.add_argument("--every", type=int, default=1, help="take one molecule in so many")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UnfamiliarWarning)
    for name in options.sections:
        print(name, flush=True)
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
