"""A SMILES beside a molecule's coordinates gives its charge, and must be of the same molecule."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from molscatter.chem.readers.fields import Settled
from molscatter.chem.readers.records import Draft
from molscatter.chem.readers.values import shown
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import BONDING_RADII, covalent_bonds, find_bonds
from molscatter.molecules.geometry import MAX_ATOMS
from molscatter.molecules.molecule import Molecule, formula_of
from molscatter.molecules.state import ElectronicState, read_state

type Skeleton = list[tuple[int, list[int]]]
"""Each heavy atom's element with those of its heavy neighbours, sorted."""


class _Drawn(NamedTuple):
    smiles: str
    """As written, but without the atom numbers that some data sets put in."""
    elements: Counter[int]
    charge: int
    skeleton: Skeleton


def with_smiles(settled: Settled, draft: Draft, *, add_hydrogens: bool) -> Molecule:
    """The molecule with the SMILES of its record, and that SMILES's charge.

    Raises:
        MolscatterError: They differ in their atoms, their charge or their bonds.
    """
    molecule, drawn = settled.molecule, _drawn(settled.smiles)
    if drawn is None:
        draft.leave_out("smiles, where it is not valid")
        return molecule
    elements = Counter(molecule.numbers.tolist())
    if add_hydrogens and 1 not in elements and drawn.elements[1]:
        from molscatter.chem.readers.hydrogens import guessed

        molecule = guessed(molecule, find_bonds(molecule), draft)
        elements = Counter(molecule.numbers.tolist())
    cause = ""
    if elements != drawn.elements:
        cause = f"is {formula_of(drawn.elements)}, but its atoms are {molecule.formula}"
    elif molecule.charge != drawn.charge and (settled.states_charge or draft.is_built):
        cause = f"has charge {drawn.charge}, but its charge is {molecule.charge}"
    elif not settled.is_exported and not molecule.forces and _is_isomer(molecule, drawn.skeleton):
        cause = "is of an isomer: its coordinates have other bonds"
    if cause and settled.is_exported:  # the molecule was changed, and our key stayed behind
        draft.leave_out("smiles, where it no longer fits the atoms or the charge")
        return molecule
    if cause:
        raise MolscatterError(f"its SMILES, {shown(settled.smiles)}, {cause}")
    draft.has_all_atoms = True
    if molecule.charge != drawn.charge:
        read_state(molecule.numbers, default=ElectronicState(drawn.charge, molecule.multiplicity))
    return replace(molecule, smiles=molecule.smiles or drawn.smiles, charge=drawn.charge)


@lru_cache(maxsize=64)
def _drawn(smiles: str) -> _Drawn | None:
    if len(smiles) > 10 * MAX_ATOMS or not smiles.isascii():
        return None
    with rdBase.BlockLogs():
        graph = Chem.MolFromSmiles(smiles, sanitize=False)
    if graph is None or not 0 < graph.GetNumAtoms() <= MAX_ATOMS:
        return None
    try:
        graph.UpdatePropertyCache(strict=False)
    except (RuntimeError, ValueError):
        return None
    atoms = [graph.GetAtomWithIdx(index) for index in range(graph.GetNumAtoms())]
    numbers = [atom.GetAtomicNum() for atom in atoms]
    if not all(numbers):
        return None
    elements = Counter(numbers) + Counter({1: sum(atom.GetTotalNumHs() for atom in atoms)})
    bonds = np.argwhere(np.triu(Chem.GetAdjacencyMatrix(graph))).tolist()
    if ":" in smiles and any(atom.GetAtomMapNum() for atom in atoms):
        for atom in atoms:
            atom.SetAtomMapNum(0)
        with rdBase.BlockLogs(), suppress(RuntimeError, ValueError):
            smiles = Chem.CanonSmiles(Chem.MolToSmiles(graph))
    return _Drawn(smiles, elements, Chem.GetFormalCharge(graph), _skeleton(numbers, bonds))


def _is_isomer(molecule: Molecule, drawn: Skeleton) -> bool:
    """A bond more or less is a reaction or a metal's ligand, and a hydrogen moved is a tautomer."""
    if BONDING_RADII[molecule.numbers].max() > 1.2:
        return False
    numbers = molecule.numbers.tolist()
    if _skeleton(numbers, find_bonds(molecule).tolist()) == drawn:
        return False
    found = _skeleton(numbers, covalent_bonds(molecule).tolist())
    ends = [sum(len(around) for _, around in skeleton) for skeleton in (found, drawn)]
    return found != drawn and ends[0] == ends[1]


def _skeleton(numbers: list[int], bonds: list[list[int]]) -> Skeleton:
    around: dict[int, list[int]] = {atom: [] for atom, number in enumerate(numbers) if number > 1}
    for first, second in bonds:
        if first in around and second in around:
            around[first].append(numbers[second])
            around[second].append(numbers[first])
    return sorted((numbers[atom], sorted(others)) for atom, others in around.items())
