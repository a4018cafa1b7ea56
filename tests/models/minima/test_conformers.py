from dataclasses import replace

import numpy as np
import pytest

from molscatter.chem.generation.search import low_conformers
from molscatter.chem.perception import smiles_of
from molscatter.chem.readers import from_smiles
from molscatter.models.minima import lowest_conformers
from molscatter.molecules.bonds import changed_bonds
from molscatter.molecules.molecule import AS_GIVEN


def test_flexible_molecules_get_more_conformers():
    counts = [len(low_conformers(from_smiles(text))) for text in ("c1ccccc1", "CCCC", "OCCCCO")]
    assert counts[0] == 1 and counts[1] == 2 and counts[2] > 2


@pytest.mark.parametrize("text", ["C/C=C/[C@H](F)CO", "CC1CCC(O)CC1"])
def test_conformers_keep_the_stereoisomer_and_any_order_of_atoms(text):
    built = from_smiles(text)
    backwards = replace(built, numbers=built.numbers[::-1], positions=built.positions[::-1])
    found = low_conformers(backwards)
    assert len(found) > 1 and not any(changed_bonds(backwards, own) for own in found)
    isomers = {smiles_of(replace(own, geometry=AS_GIVEN)) for own in [built, *found]}
    assert len(isomers) == 1


def test_the_lowest_conformer_is_found_and_only_positions_change(xtb):
    built = replace(from_smiles("CCCC butane"), properties={"gap": 1.0})
    gauche = built.to_atoms()
    gauche.set_dihedral(0, 1, 2, 3, 65, indices=[3, 9, 10, 11, 12, 13])
    start, given = replace(built, positions=gauche.positions), replace(built, geometry=AS_GIVEN)
    lowest, untouched = lowest_conformers(xtb, [start, given])
    assert lowest.to_atoms().get_dihedral(0, 1, 2, 3) == pytest.approx(180, abs=3)
    assert (lowest.name, lowest.geometry, lowest.properties) == ("butane", "mmff94", {"gap": 1.0})
    assert untouched is given and sum(xtb.calls) <= 20


def test_a_molecule_that_would_react_is_kept_as_it_was_built():
    def repulsion(molecules):
        arms = [own.positions[0] - own.positions[1] for own in molecules]
        energies = np.array([(np.linalg.norm(arm) - 3) ** 2 for arm in arms])
        return energies, [2 * (3 / np.linalg.norm(a) - 1) * np.array([a, -a]) for a in arms]

    built = from_smiles("Cl")
    assert lowest_conformers(repulsion, [built]) == [built]
