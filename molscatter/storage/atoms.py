"""The store as a list of `ase.Atoms`."""

from pathlib import Path

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.outputs import all_outputs

from molscatter.molecules.quantity import ATOMIZATION_ENERGY
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.storage.exports.rows import export_rows, headings
from molscatter.storage.records import Property
from molscatter.storage.store import Store

RESERVED = ("name", "smiles", "geometry", "charge", "multiplicity", *all_outputs)
"""Keys that mean something else in `info`, or that ASE takes for a calculator's results."""
PREFERRED_ENERGIES = ("energy", "total_energy", ATOMIZATION_ENERGY)


def load_atoms(path: str | Path = "store", target: str | None = None) -> list[Atoms]:
    """The molecules of a store, in the order of their arrival.

    `info` has each molecule's name, charge and spin, and its properties as they are stored, so
    that energies there are in kcal/mol. A property that shares its name with another, or with one
    of ASE's results, is called `column@source`.

    `get_potential_energy()` and `get_forces()` give one energy and its forces, in eV and eV/Å:
    `target`, if that is an energy; without a target, the main energy of the only source that has
    energies.

    Args:
        path: The store's folder.
        target: A property, spelled as for `molscatter train --target`. Only the molecules that
            have it are returned, and unless ASE reserves the name, `info[target]` is its value.
    """
    store = Store.existing(path).frozen()
    columns = headings(store, reserved=RESERVED)
    energy = _main_energy(store) if target is None else store.resolve(target)
    ids = store.ids() if target is None else store.values(target)[0]
    if target and energy and target not in RESERVED:
        columns[target] = energy
    energies, forces = {}, {}
    if energy and energy.is_energy:
        valued, values = store.values(energy.qualified)
        energies = dict(zip(valued.tolist(), (values / KCAL_PER_EV).tolist(), strict=True))
        forces = store.forces(energy.qualified, valued)
    found = []
    rows = export_rows(store, columns=columns, force_columns={}, ids=ids)
    for id_, row in zip(ids.tolist(), rows, strict=True):
        atoms = row.molecule.to_atoms()
        atoms.info |= row.values
        if id_ in energies:
            in_ev = forces[id_] / KCAL_PER_EV if id_ in forces else None
            atoms.calc = SinglePointCalculator(atoms, energy=energies[id_], forces=in_ev)
        found.append(atoms)
    return found


def _main_energy(store: Store) -> Property | None:
    energies = [known for known in store.properties() if known.is_energy]
    if len({known.sources for known in energies}) != 1:
        return None
    by_column = {known.column: known for known in energies}
    preferred = [by_column[column] for column in PREFERRED_ENERGIES if column in by_column]
    with_forces = [known for known in energies if known.force_codes != (None,)]
    candidates = preferred or with_forces or (energies if len(energies) == 1 else [])
    return candidates[0] if candidates else None
