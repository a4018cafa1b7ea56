"""The per cent of damaged and of ordinary molecules that are flagged, and the intervals' coverage.

    python benchmarks/domain.py DATA [SET ...] [--flags-only]

DATA holds qm7, qm9_train_10k, qm9_test_2k, forces/qm7x_sample, forces/rmd17_aspirin_train and
forces/rmd17_aspirin_test, each as .extxyz.gz. The generated sets need tblite.
"""

import argparse
import gzip
import io
import itertools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms, units
from rdkit import Chem, rdBase
from rdkit.Chem import rdDetermineBonds
from rdkit.Chem.rdForceFieldHelpers import MMFFOptimizeMolecule, UFFOptimizeMolecule
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr
from tblite.ase import TBLite

from molscatter import fit
from molscatter.chem.generation.space import Space
from molscatter.chem.rebuilding import rebuild_all
from molscatter.models.inputs import as_molecules
from molscatter.models.training.blueprint import groups_of
from molscatter.models.uncertainty import Uncertainty
from molscatter.models.validation.splits import group_order
from molscatter.molecules.bonds import graph_keys
from molscatter.molecules.geometry import MIN_DISTANCE

COPIES = 400


def lewis_structure(atoms: Atoms) -> Chem.Mol | None:
    """RDKit's bonds and bond orders, so that the damage owes nothing to the code under test."""
    lines = [f"{atom.symbol} {atom.x:f} {atom.y:f} {atom.z:f}" for atom in atoms]
    graph = Chem.MolFromXYZBlock("\n".join([str(len(atoms)), "", *lines]))
    try:
        rdDetermineBonds.DetermineBonds(graph, charge=0, maxIterations=2000)
    except (ValueError, RuntimeError):
        return None
    return graph


def far_side(bond: Chem.Bond) -> list[int]:
    """The atoms that move with a bond's end: the end alone, if the bond is in a ring."""
    if bond.IsInRing():
        return [bond.GetEndAtomIdx()]
    pieces = Chem.FragmentOnBonds(bond.GetOwningMol(), [bond.GetIdx()], addDummies=False)
    return next(list(part) for part in Chem.GetMolFrags(pieces) if bond.GetEndAtomIdx() in part)


def without_hydrogen(atoms: Atoms, bond: Chem.Bond) -> Atoms:
    ends = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
    damaged = atoms.copy()
    del damaged[min(ends, key=lambda end: atoms.numbers[end])]
    return damaged


def stretched(atoms: Atoms, bond: Chem.Bond, factor: float = 2.0, alone: bool = False) -> Atoms:
    start, end = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
    damaged = atoms.copy()
    moved = [end] if alone else far_side(bond)
    damaged.positions[moved] += (factor - 1) * (atoms.positions[end] - atoms.positions[start])
    return damaged


def twisted(atoms: Atoms, bond: Chem.Bond) -> Atoms:
    start, end = atoms.positions[[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]]
    turn = Rotation.from_rotvec(np.pi / 2 * (end - start) / np.linalg.norm(end - start))
    damaged, moved = atoms.copy(), far_side(bond)
    damaged.positions[moved] = end + turn.apply(atoms.positions[moved] - end)
    return damaged


def has_hydrogen(bond: Chem.Bond) -> bool:
    return 1 in (bond.GetBeginAtom().GetAtomicNum(), bond.GetEndAtom().GetAtomicNum())


def is_heavy_chain(bond: Chem.Bond) -> bool:
    return not has_hydrogen(bond) and not bond.IsInRing()


def can_twist(bond: Chem.Bond) -> bool:
    """A double bond outside rings. Turning C=O, or either bond of a ketene, changes nothing."""
    if bond.GetBondType() != Chem.BondType.DOUBLE or bond.IsInRing():
        return False
    ends = [bond.GetBeginAtom(), bond.GetEndAtom()]
    for end in list(ends):
        if end.GetHybridization() == Chem.HybridizationType.SP:
            ends += end.GetNeighbors()
    return all(end.GetDegree() > 1 for end in ends)


KINDS = {
    "H removed": (has_hydrogen, without_hydrogen),
    "X–H ×2": (has_hydrogen, stretched),
    "chain ×2": (is_heavy_chain, stretched),
    "chain ×2, one atom": (is_heavy_chain, partial(stretched, alone=True)),
    "ring ×2": (Chem.Bond.IsInRing, stretched),
    "twisted": (can_twist, twisted),
    "X–H ×1.1": (has_hydrogen, partial(stretched, factor=1.1)),
    "X–H ×1.2": (has_hydrogen, partial(stretched, factor=1.2)),
    "chain ×1.1": (is_heavy_chain, partial(stretched, factor=1.1)),
    "chain ×1.2": (is_heavy_chain, partial(stretched, factor=1.2)),
    "chain ×1.3": (is_heavy_chain, partial(stretched, factor=1.3)),
}


def dimer(first: Atoms, second: Atoms, random: np.random.Generator) -> Atoms:
    """The second is pulled out of the first, until their closest atoms are 2.3 Å apart."""
    second = second.copy()
    second.translate(first.positions.mean(axis=0) - second.positions.mean(axis=0))
    step = random.normal(size=3)
    while cdist(first.positions, second.positions).min() < 2.3:
        second.translate(0.1 * step / np.linalg.norm(step))
    return first + second


def relaxed(molecules: list[Atoms], minimize: Callable[..., int]) -> list[Atoms]:
    """At the nearest minimum of one of RDKit's force fields."""
    minima = []
    for atoms in molecules:
        graph = lewis_structure(atoms)
        if graph is not None and minimize(graph, maxIters=1000) == 0:
            minima.append(Atoms(atoms.numbers, graph.GetConformer().GetPositions()))
    return minima


def damaged_copies(molecules: list[Atoms]) -> dict[str, list[Atoms]]:
    """Up to `COPIES` of each kind, each with one bond chosen at random."""
    random = np.random.default_rng(0)
    copies: dict[str, list[Atoms]] = {kind: [] for kind in KINDS}
    shuffled = [molecules[row] for row in random.permutation(len(molecules))]
    for atoms in shuffled:
        graph = lewis_structure(atoms)
        for kind, (applies, damage) in KINDS.items():
            if graph is None or len(copies[kind]) == COPIES:
                continue
            if bonds := [bond for bond in graph.GetBonds() if applies(bond)]:
                copy = damage(atoms, bonds[random.integers(len(bonds))])
                if pdist(copy.positions).min() > MIN_DISTANCE:  # others are refused
                    copies[kind].append(copy)
    pairs = itertools.islice(itertools.pairwise(shuffled), COPIES)
    copies["dimer"] = [dimer(first, second, random) for first, second in pairs]
    copies["MMFF94 minimum"] = relaxed(shuffled[:COPIES], MMFFOptimizeMolecule)
    copies["UFF minimum"] = relaxed(shuffled[:COPIES], UFFOptimizeMolecule)
    return copies


def read(path: Path, count: int) -> list[Atoms]:
    """With each one's energy in kcal/mol as info["value"]."""
    # From memory, because ASE seeks, which is very slow in a compressed file.
    text = io.StringIO(gzip.decompress(path.read_bytes()).decode())
    molecules = ase.io.read(text, index=f":{count}", format="extxyz")
    for atoms in molecules:
        if "atomization_energy" in atoms.info:
            atoms.info = {"value": atoms.info["atomization_energy"]}
        else:
            atoms.info = {"value": atoms.get_potential_energy() / (units.kcal / units.mol)}
    return [Atoms(atoms.numbers, atoms.positions, info=atoms.info) for atoms in molecules]


def generated(space: Space, count: int) -> list[Atoms]:
    """Labelled by GFN2-xTB."""
    molecules = []
    for smiles, _ in itertools.islice(space.graphs(), count):
        for geometry in itertools.chain(*space.geometries(smiles)):
            atoms = Atoms(geometry.numbers, geometry.positions)
            energy = TBLite(verbosity=0).get_potential_energy(atoms)
            atoms.info["value"] = energy / (units.kcal / units.mol)
            molecules.append(atoms)
    return molecules


def split(molecules: list[Atoms], count: int) -> tuple[list[Atoms], list[Atoms]]:
    """About `count` for training, and the other bond graphs for testing."""
    order = group_order(np.array(graph_keys(molecules)))
    chosen = order < np.sort(order)[count]
    return list(itertools.compress(molecules, chosen)), list(itertools.compress(molecules, ~chosen))


def sets(data: Path) -> dict[str, Callable[[], tuple[list[Atoms], list[Atoms]]]]:
    def file(name: str, count: int = 10_000) -> list[Atoms]:
        return read(data / f"{name}.extxyz.gz", count)

    return {
        "qm9": lambda: (file("qm9_train_10k", 2000), file("qm9_test_2k")),
        "qm7": lambda: split(file("qm7"), 2000),
        "generated": lambda: split(generated(Space(max_heavy=6), 1000), 300),
        "displaced": lambda: split(generated(Space(max_heavy=6, displaced=3), 400), 600),
        "qm7x": lambda: split(file("forces/qm7x_sample"), 1500),
        "aspirin": lambda: (file("forces/rmd17_aspirin_train"), file("forces/rmd17_aspirin_test")),
    }


def measure(
    training: list[Atoms], test: list[Atoms], *, with_energies: bool, contrast: bool
) -> dict[str, str]:
    elements = set(np.concatenate([atoms.numbers for atoms in training]))
    test = [atoms for atoms in test if elements.issuperset(atoms.numbers)]
    column = {"trained on": str(len(training)), "held out": str(len(test))}
    if with_energies:
        model = fit(training, [atoms.info["value"] for atoms in training], smiles=False)
        found, uncertainty = model.assess(test), model.uncertainty
        errors = np.abs(found.value - [atoms.info["value"] for atoms in test])
        column["coverage"] = f"{100 * np.mean(errors <= found.half_width):.1f}"
        column["rank correlation"] = f"{spearmanr(errors, found.half_width).statistic:.2f}"
    else:
        groups = groups_of(np.array(graph_keys(training)), "a geometry")
        uncertainty = Uncertainty.fit(training, groups=groups, residuals=np.ones(len(training)))
    if contrast:  # as `train` does, where it also learns the path from SMILES
        built = [
            molecule for molecule in rebuild_all(as_molecules(training), workers=1) if molecule
        ]
        uncertainty = uncertainty.contrasted(own=training, built=built)
    # Novelty alone: a model would also refuse a radical by its count of electrons.
    for kind, molecules in ({"ordinary": test} | damaged_copies(test)).items():
        flagged = uncertainty.assess(molecules).novelty > 1
        column[kind] = f"{100 * flagged.mean():.1f}" if molecules else ""
    return column


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", help=", ".join(sets(Path())))
    parser.add_argument("--flags-only", action="store_true", help="fit no energies; much quicker")
    options = parser.parse_args()
    rdBase.DisableLog("rdApp.*")

    loaders, columns = sets(options.data), {}
    for name in options.sets or loaders:
        training, test = loaders[name]()
        columns[name] = measure(
            training, test, with_energies=not options.flags_only, contrast=name in ("qm9", "qm7")
        )
        print(name, columns[name], file=sys.stderr, flush=True)
    print("| | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} | " + " | ".join(column[row] for column in columns.values()) + " |")


if __name__ == "__main__":
    main()
