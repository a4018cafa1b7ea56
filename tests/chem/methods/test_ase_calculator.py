import pytest
from ase.build import molecule as g2
from ase.calculators.emt import EMT
from tblite.ase import TBLite

from molscatter.chem.methods.ase_calculator import CalculatorMethod
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.steps.label import label
from molscatter.storage.store import Store

WATER = g2("H2O")


class NoLoneAtoms(EMT):
    def calculate(self, atoms, *arguments):
        if len(atoms) == 1:
            raise RuntimeError("no neighbours")
        super().calculate(atoms, *arguments)


def water(**fields):
    return Molecule(WATER.numbers, WATER.positions, **fields)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    store.add([water()])
    return store


def test_a_calculator_that_reads_charge_and_spin_gives_the_built_in_labels(store):
    store.add([water(charge=1), water(multiplicity=3)])
    calculator = TBLite(verbosity=0, accuracy=0.01, cache_api=False)
    method = CalculatorMethod("mine", calculator, reads_charge_and_spin=True)
    for each in (method, "gfn2-xtb"):
        assert label(store, each, forces=True, workers=1).labelled == 3
    ids = store.ids()
    mine, built_in = (store.values(f"atomization_energy@{s}")[1] for s in ("mine", "gfn2-xtb"))
    assert mine == pytest.approx(built_in, abs=1e-3)
    forces = [store.forces(f"total_energy@{s}", ids)[ids[1]] for s in ("mine", "gfn2-xtb")]
    assert forces[0] == pytest.approx(forces[1], abs=1e-2)


def test_an_ion_is_not_given_the_neutral_molecules_energy(store):
    store.add([water(charge=1)])
    done = label(store, CalculatorMethod("emt", EMT()))
    assert done.labelled == 1
    assert "reads_charge_and_spin" in done.failures[0].cause
    assert label(store, CalculatorMethod("emt", EMT())).labelled == 0  # the name finds its labels


def test_free_atoms_that_it_cannot_compute_are_given_or_left_out(store):
    energy = EMT().get_potential_energy(WATER.copy())
    (failure,) = label(store, CalculatorMethod("bare", NoLoneAtoms())).failures
    assert "no neighbours; give its energy in free_atoms" in failure.cause

    label(store, CalculatorMethod("given", NoLoneAtoms(), free_atoms={"H": 1, "O": 3}))
    assert store.values("atomization_energy")[1] == pytest.approx([(energy - 5) * KCAL_PER_EV])

    totals = CalculatorMethod("totals", NoLoneAtoms(), atomization=False)
    assert [label(store, totals).labelled for _ in range(2)] == [1, 0]
    assert store.values("total_energy@totals")[1] == pytest.approx([energy * KCAL_PER_EV])


@pytest.mark.parametrize("name", ["", "gfn2-xtb", "pbe0/def2-svp", "a@b", "a,b"])
def test_a_name_that_would_mislead_is_refused(name):
    with pytest.raises(MolscatterError, match="cannot name a calculator"):
        CalculatorMethod(name, EMT())
