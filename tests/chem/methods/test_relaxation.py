import numpy as np
import pytest
from ase.build import molecule as g2
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from molscatter.chem.methods.contract import Request
from molscatter.chem.methods.relaxation import relax
from molscatter.chem.xtb import XTB
from molscatter.molecules.molecule import Molecule


def eclipsed_ethane():
    atoms = g2("C2H6")
    atoms.rotate_dihedral(2, 0, 1, 5, angle=60, indices=[5, 6, 7])
    return atoms.positions


SADDLES = {
    "NH3": [[0, 0, 0], [1, 0, 0], [-0.5, 0.866, 0], [-0.5, -0.866, 0]],
    "H2O": [[0, 0, 0], [1, 0, 0], [-1, 0, 0]],
    "C2H6": eclipsed_ethane(),
}


def relaxed_energy(name, positions):
    relaxed = relax(Molecule(g2(name).numbers, positions), XTB(), memory=0)
    return XTB().compute(relaxed, Request()).values["total_energy"]


@pytest.mark.filterwarnings("ignore:divide by zero")  # geomeTRIC, on an exactly linear start
@pytest.mark.parametrize("name", SADDLES)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32 - 1))
def test_a_symmetric_start_does_not_end_at_a_saddle(name, seed):
    start = Rotation.random(rng=seed).apply(np.array(SADDLES[name]))
    lowest = relaxed_energy(name, g2(name).positions)
    assert relaxed_energy(name, start) == pytest.approx(lowest, abs=0.01)
