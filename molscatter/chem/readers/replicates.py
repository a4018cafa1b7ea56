"""Tables of measurements list some SMILES under two names, such as sorbitol and mannitol."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from math import isclose

from molscatter.chem.readers.records import Record
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import say


class Replicates:
    """Where their values differ, both are data: the later entry becomes another conformer."""

    def __init__(self) -> None:
        self._entries: dict[int, list[Molecule]] = defaultdict(list)

    def kept_apart(self, record: Record, molecule: Molecule) -> Molecule:
        if not record.is_built or not molecule.properties:
            return molecule
        entries = self._entries[molecule.id]
        for entry in entries:
            if entry.name == molecule.name or not _differing(entry, molecule):
                return replace(molecule, numbers=entry.numbers, positions=entry.positions)
        if entries:
            from rdkit import Chem

            from molscatter.chem.embedding import embed

            key, first = _differing(entries[0], molecule)[0], entries[0]
            with suppress(MolscatterError):  # the store then reports the conflict
                other = embed(Chem.MolFromSmiles(molecule.smiles), seed=len(entries))
                molecule = replace(molecule, numbers=other.numbers, positions=other.positions)
            if molecule.id != first.id:
                say(
                    f"conflict: {record.where}: {molecule.name} has the structure of {first.name}, "
                    f"but {key} = {molecule.properties[key]:.10g} against "
                    f"{first.properties[key]:.10g}; both are kept, as two conformers"
                )
        entries.append(molecule)
        return molecule


def _differing(one: Molecule, other: Molecule) -> list[str]:
    shared = (key for key in one.properties if key in other.properties)
    return [key for key in shared if not isclose(one.properties[key], other.properties[key])]
