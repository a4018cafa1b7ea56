"""Which columns are energies, in what unit, and which forces are their gradients.

This is settled here and nowhere else, for files and for `ase.Atoms` alike. A unit is declared by
the user, stated by the file, or fixed by its format. It is never guessed: an energy without one
stays a plain number. The one name that carries a unit is `atomization_energy`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.molecules.declarations import UNDECLARED, Units
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, ENERGY_UNIT, FORCES, Quantity
from molscatter.molecules.units import (
    ATOMIC_UNITS,
    ENERGIES,
    IN_EV_FOR_ASE,
    LENGTHS,
    Unit,
    parse_unit,
    spelled,
    unit_named,
)

type Convention = tuple[tuple[str, Unit], ...]
"""The columns whose units a format fixes, by their names in lower case."""

ASE_CONVENTION: Convention = (
    *((name, Unit("eV")) for name in (*IN_EV_FOR_ASE, "ref_energy", "mace_energy")),
    *((name, Unit("eV")) for name in (FORCES, "ref_forces", "mace_forces")),
)
"""ASE's keys, and those that MACE reads and writes through ASE."""

EXPORT_MARK = "exported_by"
EXPORTED_QUANTITIES = "molscatter_columns"
"""The key under which an export lists each of its columns' `Quantity`."""
CHECKSUM = "molscatter_sha256"

# They differ by a constant, or not at all, so one column of forces is the gradient of each.
_TOTALS = (*IN_EV_FOR_ASE, "total_energy", ATOMIZATION_ENERGY)
_ENERGY_WORDS = {"energy", "energies"}
_FORCE_WORDS = {"force", "forces", "gradient", "gradients", "grad"}
# Energies of orbitals, of transitions, and of one state against another do not add up over atoms.
_NOT_ADDITIVE = re.compile(
    r"gap|homo|lumo|somo|ioni[sz]|affinit|excit|emiss|absor|orbital|fermi|solv|hydrat|barrier|activ"
    r"|reorg|per.?atom|uncert|error|(?<![a-z])(v?ip|v?ea|ie|e_?g|[st][12]|std|sigma)(?![a-z])"
)
_PARTS = re.compile(r"disp|d[34]|vdw|mbd|zp|corr|exch|kinetic|nuclear|repuls|thermal|interact")
_UNIT_KEY = re.compile(r"(?:(.*?)[\s_-])?units?", re.IGNORECASE)
_UNIT_IN_NAME = re.compile(r"[\s_(\[/](ev|hartrees?|(kcal|kj)(?=[/_ ]mol))([/_ ]mol)?[)\]]?$")


class Header(NamedTuple):
    """All that decides what a record's columns are. The records of a file mostly share one."""

    values: tuple[str, ...]
    """The names of the numbers."""
    vectors: tuple[str, ...] = ()
    """The names of the columns that `is_force_column` accepts."""
    statements: tuple[tuple[str, str], ...] = ()
    """The keys that `is_unit_key` accepts, with their text."""
    convention: Convention = ()
    declared: Units = UNDECLARED


@dataclass(frozen=True)
class Columns:
    """What a header means. The records that have the header share it, so it is never changed."""

    quantities: dict[str, Quantity] = field(default_factory=dict)
    """Of each value."""
    factors: dict[str, float] = field(default_factory=dict)
    """What turns each value into the unit that it is stored in."""
    forces: dict[str, tuple[str, float]] = field(default_factory=dict)
    """For each vector column that is kept, its stored name and its factor to kcal/mol/Å."""
    length: str | None = None
    """The coordinates' unit, if it is stated or declared."""
    notes: list[str] = field(default_factory=list)

    def convert(
        self, values: Mapping[str, float], vectors: Mapping[str, NDArray[np.float64]]
    ) -> tuple[dict[str, float], dict[str, NDArray[np.float64]]]:
        """A record's properties and forces, as they are stored."""
        properties = {name: value * self.factors[name] for name, value in values.items()}
        forces = {}
        for column, (name, factor) in self.forces.items():
            with np.errstate(over="ignore"):  # the caller refuses what is not finite
                forces[name] = vectors[column] * factor
        return properties, forces


@dataclass
class _Stated:
    """The units that a record states, together with those that the user declared."""

    length: str | None = None
    energy: str | None = None
    force: Unit | None = None
    columns: dict[str, Unit] = field(default_factory=dict)
    exported: dict[str, Quantity] | None = None
    """If we wrote the record, the columns that it had then."""
    kept: dict[str, Quantity] = field(default_factory=dict)
    """Columns that come through as written, in a stated unit."""
    notes: list[str] = field(default_factory=list)


@lru_cache(maxsize=256)
def settle(header: Header) -> Columns:
    """What each column of a record is.

    Raises:
        MolscatterError: A unit is unknown, or the record contradicts the user's declaration.
    """
    stated = _stated(header)
    columns = Columns(length=stated.length, notes=stated.notes)
    units = {name: _energy_unit(name, header, stated) for name in header.values}
    gradients = _gradients(header, units, stated)
    for column in header.vectors:
        owners = [name for name in header.values if gradients.get(name) == column]
        _settle_forces(column, {name: units[name] for name in owners}, header, stated, columns)
    for name, unit in units.items():
        columns.factors[name] = ENERGIES[unit] if unit else 1.0
        forces = columns.forces.get(gradients.get(name, ""), ("", 0.0))[0]
        if unit is None:
            columns.quantities[name] = stated.kept.get(name, Quantity(unit_in_name(name) or ""))
            if has_energy_in_name(name) and not columns.quantities[name].unit:
                columns.notes.append(
                    f"{name} has no stated unit, so it is stored as a plain number; to make it an "
                    f"energy, pass --energy-unit {name}=UNIT"
                )
        else:
            is_energy = bool(forces) or _is_additive(name, stated)
            columns.quantities[name] = Quantity(ENERGY_UNIT, is_energy=is_energy, forces=forces)
            if unit != ENERGY_UNIT:
                columns.notes.append(f"{name} converted from {unit} to {ENERGY_UNIT}")
    return columns


@lru_cache(maxsize=1024)
def is_unit_key(key: str) -> bool:
    """Whether a key such as `energy_unit` or `units` speaks of other columns."""
    is_ours = key in (EXPORT_MARK, EXPORTED_QUANTITIES, CHECKSUM)
    return is_ours or bool(_UNIT_KEY.fullmatch(key.strip()))


@lru_cache(maxsize=1024)
def is_force_column(name: str) -> bool:
    """Whether a vector on each atom is, by its name, a force or a gradient."""
    return not _FORCE_WORDS.isdisjoint(_words(name))


def has_energy_in_name(name: str) -> bool:
    """Whether a unit given for all energies covers `name`. `energy_eV` has its own."""
    return not _ENERGY_WORDS.isdisjoint(_words(name)) and not unit_in_name(name)


def unit_in_name(name: str) -> str | None:
    """The unit that a heading such as `gap (eV)` states."""
    match = _UNIT_IN_NAME.search(name.lower())
    return spelled(match[1]) if match else None


def exported_quantities(quantities: Mapping[str, Quantity]) -> str:
    """The value of `EXPORTED_QUANTITIES`. It holds nothing that another program would rewrite."""
    entries = [
        (name, quantity.unit, "energy" if quantity.is_energy else "", quantity.forces)
        for name, quantity in quantities.items()
    ]
    return ",".join(":".join(quote(part, safe="/@") for part in entry) for entry in entries)


def is_in_ev_for_ase(name: str) -> bool:
    """Whether ASE or MACE takes a column of that name for eV."""
    return name.lower() in dict(ASE_CONVENTION)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[EFG][a-z])", " ", name).lower())


def _is_additive(name: str, stated: _Stated) -> bool:
    if stated.exported and name in stated.exported:
        return stated.exported[name].is_energy
    return not _NOT_ADDITIVE.search(name.lower())


def _stated(header: Header) -> _Stated:
    stated, statements = _Stated(), dict(header.statements)
    if statements.pop(EXPORT_MARK, "") == "molscatter":
        _read_export(statements, header, stated)
    statements.pop(EXPORTED_QUANTITIES, None)
    statements.pop(CHECKSUM, None)
    for key, text in statements.items():
        _read_statement(key, text, header, stated)

    declared = header.declared
    names = dict(declared.renamed)
    stated.columns = {names.get(key, key): unit for key, unit in stated.columns.items()}
    stated.kept = {names.get(key, key): quantity for key, quantity in stated.kept.items()}
    for kind, own, option in (
        ("length", stated.length, declared.length),
        ("energy", stated.energy, declared.energy),
    ):
        if own and option and own != option:
            raise MolscatterError(f"it states {own}, but --{kind}-unit says {option}")
    stated.length = stated.length or declared.length
    stated.energy = stated.energy or declared.energy
    for name, unit in declared.columns:
        own_unit = stated.columns.get(name) or (stated.force if name in header.vectors else None)
        own = own_unit.energy if own_unit else stated.kept.pop(name, Quantity()).unit
        per = own_unit.length if own_unit else None
        if own not in ("", unit.energy) or (per and unit.length and per != unit.length):
            whole = f"{own}/{per}" if per else own
            raise MolscatterError(f"it states {name} in {whole}, against --energy-unit")
        stated.columns[name] = Unit(unit.energy, unit.length or per)
    return stated


def _read_export(statements: dict[str, str], header: Header, stated: _Stated) -> None:
    """Other programs keep our keys beside the labels that they add, so ours cover only our own."""
    if EXPORTED_QUANTITIES in statements:
        try:
            listed = [entry.split(":") for entry in statements[EXPORTED_QUANTITIES].split(",")]
            stated.exported = {
                unquote(name): Quantity(unquote(unit), kind == "energy", unquote(forces))
                for name, unit, kind, forces in listed
            }
        except ValueError:
            raise MolscatterError(f"its key {EXPORTED_QUANTITIES} is damaged; remove it") from None
    elif statements.get("energy_unit", "").startswith(ENERGY_UNIT):
        # Version 0.1.0 wrote `kcal/mol` over every column, and then the exceptions.
        in_ev = {word.partition("=")[0] for word in statements.pop("energy_unit").split()[1:]}
        stated.exported = {
            name: Quantity(ENERGY_UNIT, is_energy=True, forces=FORCES)
            for name in header.values
            if name in in_ev or name.partition("@")[0] in ("total_energy", ATOMIZATION_ENERGY)
        }
    else:
        stated.exported = {}
    for name, quantity in stated.exported.items():
        if quantity.unit == ENERGY_UNIT:
            stated.columns[name] = Unit("eV" if is_in_ev_for_ase(name) else ENERGY_UNIT)
        else:
            stated.kept[name] = Quantity(quantity.unit)
    ours = {quantity.forces for quantity in stated.exported.values()}
    for column in header.vectors:
        if column in ours or column.startswith(f"{FORCES}_") or column == FORCES:
            stated.columns[column] = Unit("eV", "angstrom")


def _read_statement(key: str, text: str, header: Header, stated: _Stated) -> None:
    match = _UNIT_KEY.fullmatch(key.strip())
    subject = (match[1] or "") if match else ""
    column = dict(header.declared.renamed).get(subject, subject)
    if subject.lower() in ("length", "position", "positions", "coordinate", "coordinates"):
        stated.length = unit_named(text, LENGTHS)
    elif subject.lower() == "energy":
        words = text.split()
        for name, _, unit in (word.rpartition("=") for word in words if "=" in word):
            stated.columns[name] = parse_unit(unit)
        common = " ".join(word for word in words if "=" not in word)
        if common:
            stated.energy = unit_named(common, ENERGIES)
    elif subject.lower() in _FORCE_WORDS:
        stated.force = parse_unit(text)
    elif column in header.vectors:
        stated.columns[subject] = parse_unit(text)
    elif column in header.values:
        _state_unit_of(subject, text, stated)
    elif subject or not _read_bare_unit(text, header, stated):
        stated.notes.append(f"{key} names the unit of no one column, and was left out")


def _read_bare_unit(text: str, header: Header, stated: _Stated) -> bool:
    """`units=eV,bohr`, or the `unit` column of a table. False if nothing is in that unit."""
    words = [text] if spelled(text) else re.split(r"[\s,;]+", text.strip())
    lengths = [word for word in words if spelled(word) in LENGTHS]
    if lengths and len(lengths) == 1 and all(spelled(word) for word in words):
        stated.length = spelled(lengths[0])
        words.remove(lengths[0])
        if not words:
            return True
    text = " ".join(words)
    if any(map(has_energy_in_name, header.values)) or header.vectors:
        unit = parse_unit(text)
        stated.energy = stated.energy or unit.energy
        stated.force = stated.force or unit
        return True
    measured = [name for name in header.values if name.lower() == "value"] or header.values
    if len(measured) == 1:
        _state_unit_of(measured[0], text, stated)
    elif measured:
        raise MolscatterError(
            f"its unit, {text[:60]}, may be that of {measured[0]} or of {measured[1]}; "
            f"name the key {measured[0]}_unit, or after the column that it belongs to"
        )
    return bool(measured)


def _state_unit_of(name: str, text: str, stated: _Stated) -> None:
    is_atomic = text.strip().lower() in ATOMIC_UNITS and has_energy_in_name(name)
    if is_atomic or spelled(text) in ENERGIES:
        stated.columns[name] = parse_unit(text)
    else:
        stated.kept[name] = Quantity(text.strip())


def _fixed(name: str, header: Header) -> Unit | None:
    """The unit that the format fixes for a column, which goes by its name in the file."""
    original = next((key for key, new in header.declared.renamed if new == name), name)
    return dict(header.convention).get(original.lower())


def _energy_unit(name: str, header: Header, stated: _Stated) -> str | None:
    """The unit that a value is converted from, or None if it comes through as written."""
    if stated.kept.get(name, Quantity()).unit:
        return None
    if name in stated.columns:
        return stated.columns[name].energy
    if stated.energy and has_energy_in_name(name):
        return stated.energy
    if name in stated.kept:  # we exported it without a unit
        return None
    fixed = _fixed(name, header)
    if fixed:
        return fixed.energy
    if name.lower() == ATOMIZATION_ENERGY or unit_in_name(name) == ENERGY_UNIT:
        return ENERGY_UNIT
    return None


def _gradients(header: Header, units: dict[str, str | None], stated: _Stated) -> dict[str, str]:
    """For each value that has forces, their column."""
    exported = stated.exported or {}
    foreign = [name for name in header.values if name not in exported]
    found: dict[str, str] = {}
    for column in header.vectors:
        # `dft_forces` belong to `dft_energy`, and `U0_forces` to `U0`.
        stem = [word for word in _words(column) if word not in _FORCE_WORDS]
        owners = [
            name
            for name in foreign
            if [word for word in _words(name) if word not in _ENERGY_WORDS] == stem and _words(name)
        ]
        if not stem:
            owners += [name for name in foreign if name.lower() in _TOTALS and units[name]]
        # A program that labels an export replaces the forces, and then they are no longer ours.
        owners = owners or [name for name in exported if exported[name].forces == column]
        found = dict.fromkeys(owners, column) | found

    spare = [column for column in header.vectors if column not in found.values()]
    if len(spare) == 1 and _FORCE_WORDS.issuperset(_words(spare[0])):
        candidates = [
            name
            for name in foreign
            if name not in found and (units[name] or has_energy_in_name(name))
            if not _NOT_ADDITIVE.search(name.lower()) and not _PARTS.search(name.lower())
        ]
        if len(candidates) == 1:
            found[candidates[0]] = spare[0]
    return found


def _settle_forces(
    column: str, owners: dict[str, str | None], header: Header, stated: _Stated, columns: Columns
) -> None:
    """Unless their own unit is stated, forces are in that of their energy per length."""
    unknown = [name for name, unit in owners.items() if unit is None]
    if unknown and len(unknown) == len(owners):
        columns.notes.append(
            f"{column} were left out, as their energy, {unknown[0]}, has no stated unit; "
            f"pass --energy-unit {unknown[0]}=UNIT"
        )
        return
    fixed = _fixed(column, header)
    unit = stated.columns.get(column) or stated.force
    # An atomization energy is in kcal/mol by its name, which says nothing of the forces.
    implied = [
        energy
        for name, energy in owners.items()
        if energy and (name.lower() != ATOMIZATION_ENERGY or name in stated.columns)
    ]
    if unit is None and (implied or stated.energy):
        unit = Unit(implied[0] if implied else str(stated.energy), fixed.length if fixed else None)
    unit = unit or fixed
    if unit is None:
        columns.notes.append(
            f"{column} have no stated unit, and were left out; pass --energy-unit {column}=UNIT"
        )
        return
    length = unit.length or stated.length or "angstrom"
    factor = ENERGIES[unit.energy] / LENGTHS[length]
    name = re.sub(r"(?i)grad(ients?)?", FORCES, column)
    if name != column and name in header.vectors:
        columns.notes.append(f"{column} was left out, as there are {name} too")
        return
    columns.forces[column] = name, factor if name == column else -factor
    if factor != 1 or name != column:
        result = "" if name == column else f"{name} in "
        columns.notes.append(
            f"{column} converted from {unit.energy}/{length} to {result}kcal/mol/angstrom"
        )
    if not owners and header.values:
        columns.notes.append(
            f"{name} are stored, but as the gradient of no energy; to pair them, pass "
            f"--map {column}=ENERGY_{FORCES}, with the energy's name for ENERGY"
        )
