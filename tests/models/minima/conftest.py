import numpy as np
import pytest

from molscatter.chem.methods.contract import TOTAL_ENERGY, Request
from molscatter.chem.xtb import XTB


@pytest.fixture
def xtb():
    """GFN2-xTB as a surface, which lists the size of each call in `calls`."""

    def surface(molecules):
        surface.calls.append(len(molecules))
        found = [XTB().compute(molecule, Request(forces=True)) for molecule in molecules]
        return np.array([own.values[TOTAL_ENERGY] for own in found]), [own.forces for own in found]

    surface.calls = []
    return surface
