"""The quantities of a whole set of molecules, which must agree on what each column is."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ase import Atoms

from molscatter.errors import MolscatterError
from molscatter.molecules.atomization import Size, is_atomization_energy, judge_size, objection
from molscatter.molecules.molecule import Molecule, quantities_of
from molscatter.molecules.quantity import Quantity


class Tally:
    """Collects the quantities of molecules, one molecule at a time."""

    def __init__(self) -> None:
        self.quantities: dict[str, Quantity] = {}
        """By column. They are final once `finish` has been called."""
        self._sizes: Counter[tuple[str, Size]] = Counter()

    def add(self, molecule: Molecule, quantities: Mapping[str, Quantity]) -> None:
        """Raises `MolscatterError` if the molecule's values do not belong with the others."""
        for name in filter(is_atomization_energy, molecule.properties):
            size = judge_size(molecule, molecule.properties[name])
            self._sizes[name, size] += 1
            cause = objection(name, molecule.properties[name], size)
            if cause:
                raise MolscatterError(cause)
        if quantities.items() <= self.quantities.items():
            return
        self.quantities |= {name: self._merged(name, new) for name, new in quantities.items()}

    def finish(self) -> list[str]:
        """Judges each atomization energy by its whole column, and returns what is worth a note.

        Raises:
            MolscatterError: Most of a column is in another unit, so the few values that passed,
                such as those of small ions, are too.
        """
        notes = []
        for name in dict.fromkeys(name for name, _ in self._sizes):
            plausible, reverse = self._sizes[name, Size.PLAUSIBLE], self._sizes[name, Size.REVERSED]
            size = max(Size.TOO_SMALL, Size.TOO_LARGE, key=lambda size: self._sizes[name, size])
            if self._sizes[name, size] > plausible + reverse:
                raise MolscatterError(
                    f"{name} is in kcal/mol, but most of its values have the size of {size.value}; "
                    f"pass --energy-unit {name}=UNIT, or rename it"
                )
            if reverse > plausible and name in self.quantities:
                self.quantities[name] = Quantity(self.quantities[name].unit)
                notes.append(
                    f"{name} is positive, atoms minus molecule, so it has no forces; with the "
                    "other sign it would be the molecule's energy"
                )
        return notes

    def _merged(self, name: str, new: Quantity) -> Quantity:
        old = self.quantities.get(name, new)
        if old.unit != new.unit:
            here, before = (f"in {q.unit}" if q.unit else "without a unit" for q in (new, old))
            raise MolscatterError(
                f"{name} is {here} here, but {before} in the records before it; "
                f"pass --energy-unit {name}=UNIT, or give the two different names"
            )
        if old.forces and new.forces and old.forces != new.forces:
            raise MolscatterError(
                f"the forces of {name} are {new.forces} here, but {old.forces} in the records "
                "before it; give them one name"
            )
        return replace(
            old, is_energy=old.is_energy or new.is_energy, forces=old.forces or new.forces
        )


def labelled_molecules(images: Iterable[Atoms]) -> tuple[list[Molecule], dict[str, Quantity]]:
    """Molecules with their values, and what each column is: what `add` would store of `images`.

    Raises:
        MolscatterError: One of them is refused. It is named by its place, from 1.
    """
    molecules, tally = [], Tally()
    for place, atoms in enumerate(images, start=1):
        try:
            molecules.append(Molecule.from_atoms(atoms))
            tally.add(molecules[-1], quantities_of(atoms))
        except MolscatterError as error:
            raise MolscatterError(f"molecule {place}: {error}") from None
    tally.finish()
    return molecules, tally.quantities
