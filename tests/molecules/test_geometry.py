import tracemalloc

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, graphene
from ase.build import molecule as g2
from hypothesis import given
from hypothesis import strategies as st

from molscatter.errors import MolscatterError
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.geometry import check_geometry, principal_axes
from molscatter.molecules.molecule import Molecule


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_a_molecule_comes_out_of_its_box_in_one_piece(shift):
    atoms = g2("CH3CH2OH")
    distances = atoms.get_all_distances()
    atoms.cell, atoms.pbc = [[14, 0, 0], [3, 15, 0], [1, 2, 16]], True
    atoms.positions += shift @ atoms.cell
    atoms.wrap()
    found = Molecule.from_atoms(atoms).to_atoms()
    assert found.get_all_distances() == pytest.approx(distances, abs=1e-7)


@pytest.mark.parametrize("atoms", [bulk("C"), graphene(vacuum=20), Atoms("H", pbc=True)])
def test_solids_and_sheets_are_refused(atoms):
    for door in (Molecule.from_atoms, check_geometry):
        with pytest.raises(MolscatterError, match="periodic"):
            door(atoms)


@pytest.mark.parametrize(("spacing", "cause"), [(0.41, "denser"), (1.0, "denser"), (0, "overlap")])
def test_impossible_density_is_refused_in_little_memory(spacing, cause):
    diamond = bulk("C", cubic=True).repeat(4)
    check_geometry(Molecule(diamond.numbers, diamond.positions))
    crowd = Molecule(np.ones(4913), np.indices((17, 17, 17)).reshape(3, -1).T * spacing)
    tracemalloc.start()
    with pytest.raises(MolscatterError, match=cause):
        check_geometry(crowd)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_principal_axes_run_from_longest_to_shortest():
    positions = g2("trans-butane").positions + 5
    turned = (positions - positions.mean(axis=0)) @ principal_axes(positions)
    spreads = np.sort(np.diag(turned.T @ turned))[::-1]
    assert turned.T @ turned == pytest.approx(np.diag(spreads), abs=1e-9)


@given(st.lists(st.integers(1, 9)), st.integers(1, 20))
def test_batches_keep_the_order_and_end_once_full(sizes, atoms):
    batches = list(batches_by_atoms(sizes, atoms, size=int))
    assert [size for batch in batches for size in batch] == sizes
    assert all(batch and sum(batch[:-1]) < atoms for batch in batches)
    assert all(sum(batch) >= atoms for batch in batches[:-1])
