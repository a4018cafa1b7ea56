import os
from dataclasses import dataclass

import numpy as np
import pytest
from ase.calculators.emt import EMT

from molscatter.chem.dft import Method
from molscatter.chem.methods import chosen_method, find_method, is_method_name, method_from
from molscatter.chem.methods.ase_calculator import CalculatorMethod
from molscatter.chem.methods.computing import compute_free_atoms, compute_labels
from molscatter.chem.methods.contract import Computed, LabelMethod
from molscatter.chem.methods.spin import atomic_multiplicity
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule


def hydrogen(length, **fields):
    return Molecule([1, 1], [[0, 0, 0], [0, 0, length]], **fields)


@pytest.mark.parametrize("name", ["gfn2-xtb", "GFN2-xTB", "pbe0/def2-svp", "B3LYP/6-31G*"])
def test_a_name_and_a_description_each_lead_back_to_the_method(name):
    method = find_method(name)
    assert is_method_name(name)
    assert str(method) == name.lower()
    assert method_from(method.describe()).key == method.key
    assert method_from(method.describe() | {"algorithm_version": 99}) is None


def test_other_names_are_no_methods():
    assert not any(map(is_method_name, ["gap", "pbe0", "total_energy@pbe0/def2-svp"]))
    assert method_from(CalculatorMethod("emt", EMT()).describe()) is None
    with pytest.raises(MolscatterError, match="did you mean 'gfn2-xtb'"):
        find_method("gfn2")
    with pytest.raises(MolscatterError, match="leave out basis"):
        chosen_method("gfn2-xtb", xc=None, basis="sto-3g")
    assert chosen_method(None, xc="pbe", basis=None) == Method("pbe")


def test_the_xtb_key_never_changes():
    assert find_method("gfn2-xtb").describe() == {"kind": "GFN2-xTB", "algorithm_version": 1}


def test_xtb_needs_neither_pyscf_nor_torch(imports_of):
    loaded = imports_of(
        "from molscatter.chem.methods import computing, find_method, method_from\n"
        "computing.compute_free_atoms(method_from(find_method('gfn2-xtb').describe()), [1])"
    )
    assert "tblite" in loaded
    assert not loaded & {"pyscf", "torch", "zarr"}


def test_every_atoms_spin_suits_its_electrons():
    assert all((number + atomic_multiplicity(number)) % 2 for number in range(1, 104))


def test_dft_gives_values_forces_and_density_without_a_store():
    method, bond = Method(basis="sto-3g"), hydrogen(0.74)
    atoms = compute_free_atoms(method, [1])
    molecules = [bond, hydrogen(0.74, multiplicity=2), bond]
    first, unfit, again = compute_labels(
        method, molecules, free_atoms=atoms, forces=True, density=True, workers=1
    )
    apart = 2 * atoms["H"]["energy"]
    assert first.values["atomization_energy"] == first.values["total_energy"] - apart
    assert first.forces.shape == (2, 3)
    assert first.density is not None
    assert again.forces == pytest.approx(first.forces)
    assert "multiplicity 2 is impossible" in str(unfit)


@dataclass(frozen=True)
class Fragile(LabelMethod):
    """All that a method has to define, and a time that puts its molecules in one batch."""

    kind = "Fragile"

    def __str__(self):
        return "fragile"

    def seconds(self, molecule):
        return 1e-3

    def compute(self, molecule, request):
        length = molecule.positions[1, 2]
        if length == 2:
            os.abort()
        return Computed({"total_energy": np.nan if length == 3 else length})


def test_a_crash_or_a_nan_in_a_batch_costs_one_molecule():
    results = compute_labels(
        Fragile(), [hydrogen(r) for r in (1, 2, 3, 4)], free_atoms={}, workers=1
    )
    assert [results[0].values, results[3].values] == [{"total_energy": 1}, {"total_energy": 4}]
    assert "crashed" in str(results[1])
    assert "not a finite number" in str(results[2])
