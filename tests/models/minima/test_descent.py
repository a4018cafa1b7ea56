from dataclasses import replace

import numpy as np
import pytest
from ase.build import molecule as g2

from molscatter.chem.readers import from_smiles
from molscatter.errors import MolscatterError
from molscatter.models.minima import coordinates
from molscatter.models.minima.descent import Tolerance, descend
from molscatter.models.minima.true_minima import TIGHT, true_minima
from molscatter.molecules.molecule import Molecule
from tests.chem.methods.test_relaxation import SADDLES

LOOSE = Tolerance(force=0.3, fall=1e-3)


@pytest.mark.parametrize(
    ("name", "atoms"), [("place", 1), ("length", 2), ("angle", 3), ("kink", 3), ("torsion", 4)]
)
def test_a_coordinate_has_its_derivatives(name, atoms):
    measure = getattr(coordinates, name)
    points, nudge = np.random.default_rng(0).normal(size=(2, atoms, 3, 5))
    change = measure(points + 1e-6 * nudge)[0] - measure(points - 1e-6 * nudge)[0]
    assert (measure(points)[1]() * nudge).sum(axis=(1, 2)) == pytest.approx(change / 2e-6, 1e-3)


def test_force_field_geometries_converge_in_a_few_calls_whatever_their_batch(xtb):
    molecules = [from_smiles(text) for text in ("CCO", "CC(=O)[O-]", "c1ccoc1", "CC#N", "[NH4+]")]
    found = descend(xtb, molecules, LOOSE)
    assert all(descent.is_converged for descent in found)
    assert xtb.calls[0] == 5 and len(xtb.calls) <= 12
    (alone,) = descend(xtb, molecules[:1], LOOSE)
    assert alone.point.molecule.positions == pytest.approx(found[0].point.molecule.positions, 1e-6)


def test_atoms_dimers_and_straightening_molecules_reach_minima(xtb):
    bent = Molecule([8, 6, 8], [[1.2, 0.6, 0], [0, 0, 0], [-1.2, 0.6, 0]])
    molecules = [bent, *map(from_smiles, ("[Cl-]", "[H][H]", "C#C", "O.F"))]
    ends = true_minima(xtb, molecules)
    assert [end.fault for end in ends] == [""] * 5
    assert max(np.abs(end.point.forces).max() for end in ends) < TIGHT.force
    assert ends[0].point.molecule.to_atoms().get_angle(0, 1, 2) > 179.5
    assert ends[-1].point.molecule.to_atoms().get_distance(0, 1) < 2.8  # a hydrogen bond


def test_saddle_points_are_left(xtb):
    saddles = [Molecule(g2(name).numbers, start) for name, start in SADDLES.items()]
    minima = [Molecule.from_atoms(g2(name)) for name in SADDLES]
    stuck = [descent.point.energy for descent in descend(xtb, saddles, LOOSE)]
    energies = np.array([end.point.energy for end in true_minima(xtb, saddles + minima)])
    assert (stuck > energies[3:] + 1).all()
    assert energies[:3] == pytest.approx(energies[3:], abs=0.001)


def test_a_failure_costs_only_its_own_molecule(xtb):
    def surface(molecules):
        if any(molecule.name == "refused" for molecule in molecules):
            raise MolscatterError("no convergence")
        energies, forces = xtb(molecules)
        return np.where(
            [molecule.name == "nan" for molecule in molecules], np.nan, energies
        ), forces

    water = from_smiles("O")
    given = [replace(water, name=name) for name in ("refused", "good", "nan")]
    refused, good, not_finite = true_minima(surface, given)
    assert str(refused) == "no convergence" and "not finite" in str(not_finite)
    assert not good.fault


def test_forces_that_lead_nowhere_are_reported(xtb):
    def uphill(molecules):
        energies, forces = xtb(molecules)
        return energies, [-force for force in forces]

    (end,) = true_minima(uphill, [Molecule([1, 1], [[0, 0, 0], [0, 0, 0.9]])])
    assert "did not converge" in end.fault
