import numpy as np
import pytest
from ase.build import molecule as g2

from molscatter.models.thermo.ideal_gas import STANDARD, Conditions, thermal
from molscatter.models.thermo.vibrations import wavenumbers
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOLTZMANN

# The fundamentals in cm⁻¹, and JANAF's entropy at 298.15 K and 1 bar in J/mol/K.
GASES = {
    "H": ([], 114.72),
    "CO2": ([667, 667, 1333, 2349], 213.8),
    "H2O": ([1595, 3657, 3756], 188.83),
    "CH4": ([1306] * 3 + [1534] * 2 + [2917] + [3019] * 3, 186.25),
}


def bare(name):
    return Molecule(g2(name).numbers, g2(name).positions)


@pytest.mark.parametrize("name", GASES)
def test_measured_vibrations_give_measured_entropies(name):
    modes, entropy = GASES[name]
    found = thermal(bare(name), np.array(modes, float), STANDARD)
    assert 4.184 * found.entropy == pytest.approx(entropy, abs=0.5)


def test_the_entropy_is_the_slope_of_the_free_energy_even_with_a_free_rotor():
    def free_energy(temperature, pressure=1.0):
        found = thermal(
            bare("H2O"), np.array([-20.0, 300, 3000]), Conditions(temperature, pressure)
        )
        return found.enthalpy - temperature * found.entropy / 1000, found.entropy / 1000

    energy, entropy = free_energy(500)
    assert free_energy(499.5)[0] - free_energy(500.5)[0] == pytest.approx(entropy)
    assert free_energy(500, 10)[0] - energy == pytest.approx(500 * BOLTZMANN * np.log(10))


def test_a_spring_vibrates_at_its_known_frequency():
    def spring(molecules):  # 516 N/m is HCl's
        arms = [own.positions[0] - own.positions[1] for own in molecules]
        pulls = [516 * 1.4393 * (1.27 / np.linalg.norm(arm) - 1) * arm for arm in arms]
        return np.zeros(len(arms)), [np.array([pull, -pull]) for pull in pulls]

    molecule = Molecule([1, 17], [[0, 0, 0], 1.27 * np.array([0.6, 0, 0.8])])
    (pair,) = wavenumbers(spring, [molecule])
    assert pair == pytest.approx([2990], abs=3)
