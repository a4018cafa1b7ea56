"""Turning a stream of molecules, with their values, into the rows that the tables lack."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import graph_keys
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.output.progress import counted
from molscatter.storage.engine.snapshot import ABSENT, NO_IDS, Ids
from molscatter.storage.engine.state import FORCES, MOLECULES, VALUES, Change, SourceEntry, now
from molscatter.storage.engine.transaction import Transaction
from molscatter.storage.records import Added, Arrays, Conflict
from molscatter.storage.tables import history, offers, properties, sources
from molscatter.storage.tables.offers import Appender, Floats, Mask, Offer, text

BATCH_ATOMS = 2**18  # bounds the memory of an import


@dataclass
class _OtherUnit:
    """A stored column that is offered in another unit. The whole stream decides what to do."""

    code: int
    quantity: Quantity
    ids: Ids
    """The molecules that had a value before."""
    conflicts: int = 0


@dataclass
class Import:
    """One call of `Store.add`, which documents the fields. It arrives in batches."""

    draft: Transaction
    files: Sequence[Path]
    name: str | None
    quantities: Mapping[str, Quantity]
    replace: bool
    added: Added = field(default_factory=Added)

    def __post_init__(self) -> None:
        self._source = ABSENT
        self._continues = False  # whether the source existed before
        self._informative = self.name is not None  # whether anything came that no source had
        self._codes: dict[str, int] = {}
        self._units: dict[str, str] = {}
        self._force_names: dict[str, str] = {}
        self._other_units: dict[str, _OtherUnit] = {}
        self._seen: dict[tuple[str, int], Ids] = defaultdict(lambda: NO_IDS)
        self._change: Change | None = None
        self._replaced: Counter[str] = Counter()

    def add(self, batch: list[Molecule], graphs: Mapping[int, int]) -> None:
        is_removed = np.isin([molecule.id for molecule in batch], self.draft.removed_ids())
        self.added.removed += int(np.count_nonzero(is_removed))
        batch = [molecule for molecule, gone in zip(batch, is_removed, strict=True) if not gone]
        new = _append_molecules(self.draft, batch, graphs)
        self.added.molecules += new
        self.added.known += len(batch) - new
        self._informative |= new > 0
        ids = [molecule.id for molecule in batch]
        offered: list[Offer] = [
            *offers.value_offers(ids, [molecule.properties for molecule in batch]),
            *offers.force_offers(ids, [molecule.forces for molecule in batch]),
            *offers.density_offers(ids, [molecule.density for molecule in batch]),
        ]
        if not offered:
            return
        if self._source == ABSENT:
            self._open_source(offered)
        columns = [(offer, self._open_column(offer)) for offer in offered]
        is_novel = new == len(batch)  # then no table needs searching
        self._store(columns, is_novel=is_novel)
        if not is_novel:
            names = {molecule.id: molecule.name for molecule in reversed(batch)}
            for offer, code in columns:
                self._compare(offer, code, names)

    def finish(self) -> Added:
        if self.replace and self.added.disagreements and not (self._continues or self.name):
            rival = self.added.disagreements[0].source
            raise MolscatterError(
                f"these files are new to the store, and differ from the source {rival}; give "
                f"--source {rival} to replace its values, or another name to keep both"
            )
        for column, other in self._other_units.items():
            self._settle_unit(column, other)
        if self._change:
            self.added.replaced = self._replaced.total()
            columns = ", ".join(self._replaced)
            self._change.description = (
                f"replaced {counted(self.added.replaced, 'value')} of {columns}"
            )
            history.recount(self.draft)
        # A copy of a file, or an export, must not become a rival source of the same values.
        if not self._informative and not self._continues:
            self.draft.abandoned = True
            self.added.values = 0
        return self.added

    def _open_source(self, offered: Sequence[Offer]) -> None:
        """The named source; else the one that holds any of these files; else a new one."""
        state = self.draft.state
        paths = text(dict.fromkeys(str(Path(file).resolve()) for file in self.files)).tolist()
        name = self.name or (None if paths else "imported")
        if name:
            source = sources.find_source(state, name, is_computed=False)
        else:
            source = sources.source_of_files(self.draft, paths, offered)
        self._continues = source is not None
        if source is None:
            name = name or Path(Path(paths[0].removesuffix(".gz")).name).stem
            source = sources.new_source(state, SourceEntry(name, key=self.name or "", time=now()))
        sources.note_files(self.draft, source, paths)
        self._source = source
        self.added.source = state.sources[source].name

    def _open_column(self, offer: Offer) -> int:
        """The code under which the offer is stored."""
        if offer.table == FORCES:
            name = self._force_names.get(offer.column, offer.column)
            return properties.open_force_column(self.draft.state, self._source, name)
        if offer.table != VALUES:
            return self._source
        quantity = self.quantities.get(offer.column, Quantity())
        if offer.column not in self._codes:
            self._codes[offer.column] = self._value_code(offer.column, quantity)
        entry = self.draft.state.columns[self._codes[offer.column]]
        if self._units.setdefault(offer.column, quantity.unit) != quantity.unit:
            raise self._unit_error(self._codes[offer.column], quantity)
        if entry.quantity.unit == quantity.unit:
            entry.quantity = properties.combined(entry.quantity, quantity)
            if quantity.forces:  # an energy keeps one force column, whatever a later file calls it
                self._force_names[quantity.forces] = entry.quantity.forces
        return self._codes[offer.column]

    def _value_code(self, column: str, quantity: Quantity) -> int:
        state = self.draft.state
        code = properties.find_column(state, self._source, column)
        if code is None:
            return properties.new_column(state, self._source, column, quantity)
        stored = state.columns[code].quantity
        if stored.unit == quantity.unit:
            return code
        rows = history.standing_rows(self.draft, VALUES, [code])
        if len(rows):
            self._other_units[column] = _OtherUnit(
                code, quantity, self.draft.ids_with(VALUES, code)
            )
        if self.replace or not len(rows):
            self._withdraw(VALUES, code, rows)
            return properties.new_column(state, self._source, column, quantity)
        if stored.unit and quantity.unit:
            raise self._unit_error(code, quantity)
        return code

    def _store(self, columns: list[tuple[Offer, int]], *, is_novel: bool) -> None:
        appender = Appender(self.draft)
        successors: list[tuple[str, Ids]] = []
        for offer, code in columns:
            if is_novel:
                new, corrected = np.arange(len(offer.ids)), NO_IDS
            else:
                new, corrected = self._lacking(offer, code), self._corrected(offer, code)
            rows = appender.add(offer, code, new)
            self.added.values += len(new)
            if self.replace and offer.table == VALUES and offer.column in self._other_units:
                successors.append((VALUES, rows))
            if len(corrected):
                stale = self.draft.find(offer.table, offer.ids[corrected], code)
                self._withdraw(offer.table, code, stale)
                successors.append((offer.table, appender.add(offer, code, corrected)))
            if self.replace or offer.column in self._other_units:
                seen = self._seen[offer.table, code]
                self._seen[offer.table, code] = np.concatenate([seen, offer.ids])
        appender.write()
        for table, rows in successors:
            assert self._change
            history.note_rows(self.draft, self._change, table, rows, is_new=True)

    def _lacking(self, offer: Offer, code: int) -> Ids:
        """The positions of the entries that the column lacks, unless the user removed them."""
        positions = offers.new_positions(self.draft, offer.table, offer.ids, code)
        withdrawn = self.draft.withdrawn(offer.table)
        if not len(withdrawn):
            return positions
        withdrawn = withdrawn[self.draft.stored(offer.table, "code")[withdrawn] == code]
        was_removed = offer.equals_any(self.draft, withdrawn)[positions]
        self.added.removed += int(np.count_nonzero(was_removed))
        return positions[~was_removed]

    def _corrected(self, offer: Offer, code: int) -> Ids:
        """The positions of the entries that replace stored ones. A molecule's first one counts."""
        if not self.replace:
            return NO_IDS
        first = offers.first_positions(offer.ids)
        first = first[~np.isin(offer.ids[first], self._seen[offer.table, code])]
        return first[_differ(offer, offer.compare(self.draft, code))[first]]

    def _withdraw(self, table: str, code: int, rows: Ids) -> None:
        if len(rows):
            files = ", ".join(text(dict.fromkeys(Path(file).name for file in self.files))[:3])
            reason = f"add --replace {files}".strip()
            self._change = self._change or history.new_change(self.draft.state, reason)
            history.note_rows(self.draft, self._change, table, rows)
            self._replaced[history.column_name(self.draft.state, table, code)] += len(rows)

    def _compare(self, offer: Offer, code: int, names: Mapping[int, str]) -> None:
        """Note how the entries differ from stored ones, now that the column has what it lacked."""
        state = self.draft.state

        def conflict(position: np.intp, source: int, pairs: Floats) -> Conflict:
            return Conflict(
                molecule=names[int(offer.ids[position])],
                column=offer.column,
                source=state.sources[source].name,
                stored=float(pairs[position, 0]),
                offered=float(pairs[position, 1]),
            )

        own = offer.compare(self.draft, code)
        refused = [conflict(p, self._source, own) for p in np.flatnonzero(_differ(offer, own))]
        self.added.conflicts += refused
        if offer.column in self._other_units:
            self._other_units[offer.column].conflicts += len(refused)
        rivals = [
            (source, offer.compare(self.draft, rival))
            for rival, source in offer.rivals(state).items()
            if source != self._source
        ]
        is_unique = offer.agree(own)
        for _, pairs in rivals:
            is_unique &= ~offer.agree(pairs)
        self._informative |= bool(is_unique.any())
        for source, pairs in rivals:
            if state.sources[source].is_computed:
                continue  # a label method's values are expected to differ from a file's
            positions = np.flatnonzero(is_unique & _differ(offer, pairs))
            self.added.disagreements += [conflict(p, source, pairs) for p in positions]
            is_unique[positions] = False  # one message for each entry

    def _settle_unit(self, column: str, other: _OtherUnit) -> None:
        """Refuse the import, unless the column is sure to end up in one unit."""
        entry = self.draft.state.columns[other.code]
        is_covered = np.isin(other.ids, self._seen[VALUES, self._codes[column]]).all()
        if self.replace:
            if not is_covered:
                raise self._unit_error(other.code, other.quantity)
        elif other.conflicts or (entry.count > len(other.ids) and not is_covered):
            raise self._unit_error(other.code, other.quantity)
        elif is_covered:  # the same numbers again, so the one stated unit is that of both
            entry.quantity = properties.combined(entry.quantity, other.quantity)

    def _unit_error(self, code: int, offered: Quantity) -> MolscatterError:
        entry = self.draft.state.columns[code]
        return MolscatterError(
            f"{entry.qualified} is stored in {properties.unit_in_words(entry.quantity.unit)}, "
            f"and these values are in {properties.unit_in_words(offered.unit)}; state their unit "
            "with --energy-unit, give them their own --source, or add all of the source's files "
            "again with --replace"
        )


def _differ(offer: Offer, pairs: Floats) -> Mask:
    return ~np.isnan(pairs[:, 0]) & ~offer.agree(pairs)


def _append_molecules(draft: Transaction, batch: list[Molecule], graphs: Mapping[int, int]) -> int:
    ids = np.array([molecule.id for molecule in batch], np.int64)
    new = [batch[position] for position in offers.new_positions(draft, MOLECULES, ids)]
    if new:
        computed = iter(graph_keys([m for m in new if m.id not in graphs]))
        keys = [graphs[m.id] if m.id in graphs else next(computed) for m in new]
        columns: Arrays = {
            "id": np.array([m.id for m in new], np.int64),
            "graph": np.array(keys, np.int64),
            "size": np.array([len(m.numbers) for m in new], np.int32),
            "charge": np.array([m.charge for m in new], np.int32),
            "multiplicity": np.array([m.multiplicity for m in new], np.int32),
            "name": text(m.name for m in new),
            "smiles": text(m.smiles for m in new),
            "geometry": text(m.geometry for m in new),
            "numbers": np.concatenate([m.numbers for m in new]).astype(np.uint8),
            "positions": np.concatenate([m.positions for m in new]),
        }
        draft.append(MOLECULES, columns)
    return len(new)
