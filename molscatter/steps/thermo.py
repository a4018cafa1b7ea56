"""Thermochemistry for a stream of records and for reactions, with one row for each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molscatter.chem.readers import Record, Remarks
from molscatter.errors import MolscatterError
from molscatter.models.model import Model
from molscatter.models.thermo import oxygen
from molscatter.models.thermo.formation import Formation, Heat
from molscatter.models.thermo.ideal_gas import Conditions
from molscatter.models.thermo.reactions import Reaction
from molscatter.models.thermo.species import Species, check_species, species_of
from molscatter.molecules.molecule import Molecule
from molscatter.steps.relax import kinds_of_notes, streamed

NO_HEAT = "heats of formation are fitted for the model `organic` alone"


class Row(NamedTuple):
    """A line of the CSV, in kcal/mol, and in cal/mol/K for the entropy.

    The heat of formation is at 298.15 K, and `lower` and `upper` are the ends of its 90% interval.
    """

    name: str
    heat_of_formation: float | None = None
    lower: float | None = None
    upper: float | None = None
    zero_point_energy: float | None = None
    enthalpy: float | None = None
    entropy: float | None = None
    free_energy: float | None = None
    unfamiliar: bool | None = None
    note: str = ""
    error: str = ""


class Thermo:
    """Makes rows with one model at one temperature and pressure, and counts them in `remarks`."""

    def __init__(self, model: Model, conditions: Conditions, remarks: Remarks) -> None:
        self.model, self.conditions, self.remarks = model, conditions, remarks
        self.formation = Formation.of(model)

    def molecule_rows(self, records: Iterable[Record]) -> Iterator[Row]:
        """In the records' order. One that gets no values has its cause in `error`."""
        for record, species in streamed(records, self._check, self._species):
            if isinstance(species, MolscatterError):
                yield self._refused(record, str(species))
            else:
                yield self._row(record, [(1.0, species, "")])

    def reaction_row(self, text: str, reaction: Reaction) -> Row:
        """The products less the reactants."""
        whole = Record("--reaction", repr(text), text)
        parts = [Record("", "", molecule.smiles, molecule) for _, molecule in reaction]
        results = streamed(parts, self._check, self._species)
        terms = []
        for (coefficient, _), (part, species) in zip(reaction, results, strict=True):
            if isinstance(species, MolscatterError):
                return self._refused(whole, f"{part.name}: {species}")
            terms.append((float(coefficient), species, f"{part.name}: "))
        return self._row(whole, terms)

    def _check(self, molecule: Molecule) -> None:
        if not self._is_standard(molecule):
            check_species(self.model, oxygen.in_ground_state(molecule))

    def _is_standard(self, molecule: Molecule) -> bool:
        return self.formation is not None and oxygen.is_oxygen(molecule)

    def _species(self, molecules: Sequence[Molecule]) -> list[Species | MolscatterError]:
        others = [oxygen.in_ground_state(own) for own in molecules if not self._is_standard(own)]
        found = iter(species_of(self.model, others))
        return [
            oxygen.standard_oxygen(self.formation)
            if self.formation and oxygen.is_oxygen(molecule)
            else next(found)
            for molecule in molecules
        ]

    def _heat(self, species: Species) -> Heat:
        if self.formation is None:
            return Heat(math.nan, math.nan)
        if oxygen.is_oxygen(species.minimum.molecule):
            return Heat(0.0, 0.0, oxygen.NOTE)
        return self.formation.heat(species)

    def _refused(self, record: Record, cause: str) -> Row:
        self.remarks.reject(record, cause)
        return Row(record.name, error=cause)

    def _row(self, record: Record, terms: Sequence[tuple[float, Species, str]]) -> Row:
        """A sum of species, each between its coefficient and what its notes begin with."""
        sums, variance = np.zeros(4), 0.0
        general = [*record.notes, *([] if self.formation else [NO_HEAT])]
        notes, kinds = list(general), list(general)
        for coefficient, species, prefix in terms:
            heat = self._heat(species)
            sums += coefficient * np.array([heat.value, *species.thermal(self.conditions)])
            variance += (coefficient * heat.half_width) ** 2
            notes += [prefix + note for note in (*species.minimum.notes, heat.note) if note]
            kinds += filter(None, [*kinds_of_notes(species.minimum), heat.note])
        self.remarks.accept(replace(record, notes=tuple(dict.fromkeys(kinds))))
        value, zero_point_energy, enthalpy, entropy = sums.tolist()
        return Row(
            name=record.name,
            heat_of_formation=value,
            lower=value - math.sqrt(variance),
            upper=value + math.sqrt(variance),
            zero_point_energy=zero_point_energy,
            enthalpy=enthalpy,
            entropy=entropy,
            free_energy=enthalpy - self.conditions.temperature * entropy / 1000,
            unfamiliar=any(species.minimum.answer.doubt for _, species, _ in terms),
            note="; ".join(notes),
        )
