"""Turning molecules and their values into the rows that the tables lack."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import graph_keys
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.storage.manifest import Record
from molscatter.storage.properties import find_force_column, find_source, new_source, property_code
from molscatter.storage.records import Added, Conflict, Label
from molscatter.storage.segment import Arrays
from molscatter.storage.snapshot import ABSENT, Ids
from molscatter.storage.transaction import Transaction, now

BATCH_ATOMS = 2**18
SAME_VALUE = 1e-9  # relative
SAME_TERM = 1e-3  # electrons; a density is fitted anew each time that it is read


def text(strings: Iterable[str]) -> NDArray[np.str_]:
    # Python keeps the bytes of a file name that are not UTF-8 as surrogates, which zarr refuses.
    return np.array([s.encode(errors="backslashreplace").decode() for s in strings], "T")


def portable(arrays: Arrays) -> Arrays:
    """With text in the one string type that zarr specifies."""
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    return {name: a.astype("T") if a.dtype.kind in "UO" else a for name, a in plain.items()}


def new_rows(draft: Transaction, table: str, ids: ArrayLike, code: int | None = None) -> Ids:
    """The positions of the ids that the table lacks, without repeats, in order."""
    first = np.sort(np.unique(ids, return_index=True)[1])
    return first[draft.find(table, ids, code)[first] == ABSENT]


def batches(molecules: Iterable[Molecule]) -> Iterator[list[Molecule]]:
    batch, atoms = [], 0
    for molecule in molecules:
        batch.append(molecule)
        if (atoms := atoms + len(molecule.numbers)) >= BATCH_ATOMS:
            yield batch
            batch, atoms = [], 0
    if batch:
        yield batch


def append_molecules(draft: Transaction, batch: list[Molecule], graphs: Mapping[int, int]) -> int:
    new = [batch[i] for i in new_rows(draft, "molecules", [m.id for m in batch])]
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
        draft.append("molecules", columns)
    return len(new)


def append_values(
    draft: Transaction,
    source: int,
    labels: Sequence[Label],
    quantities: Mapping[str, Quantity],
    novel: bool,
) -> int:
    """Store the values that the source lacks. `novel` molecules have none, so need no search."""
    parts = []
    for column in dict.fromkeys(column for label in labels for column in label.values):
        values = np.array([label.values.get(column, np.nan) for label in labels], np.float64)
        ids = np.array([label.id for label in labels], np.int64)[np.isfinite(values)]
        if len(values := values[np.isfinite(values)]):
            code = property_code(draft.state, source, column, quantities.get(column, Quantity()))
            new = np.arange(len(ids)) if novel else new_rows(draft, "values", ids, code)
            draft.state["properties"][code]["count"] += len(new)
            parts.append((ids[new], np.full(len(new), code, np.int32), values[new]))
    if parts:
        columns = map(np.concatenate, zip(*parts, strict=True))
        draft.append("values", dict(zip(("id", "code", "value"), columns, strict=True)))
    return sum(len(ids) for ids, _, _ in parts)


def append_atomwise(
    draft: Transaction, source: int, labels: Sequence[Label], column: str = "forces"
) -> int:
    """Store the forces and densities that the source lacks."""
    forces = {x.id: {"forces": np.asarray(x.forces, float)} for x in labels if x.forces is not None}
    if any(arrays["forces"].shape[1:] != (3,) for arrays in forces.values()):
        raise MolscatterError("forces must have three components for each atom")
    densities = {
        x.id: {name: getattr(x.density, name).astype(np.float32) for name in ("free", "bonding")}
        for x in labels
        if x.density
    }
    count = 0
    if forces:
        entries = draft.state["force_columns"]
        code = find_force_column(draft.state, source, column)
        if code is None:
            code = len(entries)
            entries.append({"source": source, "column": column, "count": 0})
        count = _append_atoms(draft, "forces", code, forces)
        entries[code]["count"] += count
        own = [entry["count"] for entry in entries if entry["source"] == source]
        draft.state["sources"][source]["forces"] = max(own)
    if dense := _append_atoms(draft, "densities", source, densities):
        record = draft.state["sources"][source]
        record["densities"] = record.get("densities", 0) + dense
    return count + dense


def _append_atoms(
    draft: Transaction, table: str, source: int, offered: Mapping[int, Arrays]
) -> int:
    ids = np.array([*offered], np.int64)
    if len(ids := ids[new_rows(draft, table, ids, source)]):
        rows = [offered[id_] for id_ in ids.tolist()]
        sizes = draft.column("molecules", "size")[draft.find("molecules", ids)]
        columns: dict[str, NDArray] = {
            "id": ids,
            "code": np.full(len(ids), source, np.int32),
            "size": sizes,
        }
        for name in rows[0]:
            if [len(row[name]) for row in rows] != sizes.tolist():
                raise MolscatterError(f"{table} must have an entry for each atom")
            columns[name] = np.concatenate([row[name] for row in rows])
        draft.append(table, columns)
    return len(ids)


class Import:
    """One call of `Store.add`, which arrives in batches."""

    def __init__(
        self,
        draft: Transaction,
        files: Sequence[Path],
        name: str | None,
        quantities: Mapping[str, Quantity],
    ) -> None:
        self.draft, self.name, self.quantities = draft, name, quantities
        self.files = text(dict.fromkeys(str(Path(file).resolve()) for file in files))
        self.added = Added()
        self.source: int | None = None
        self.continues = False
        """Whether the source existed before."""
        self.informative = name is not None
        """Whether anything came that the store did not have under any source."""

    def add(self, batch: list[Molecule], graphs: Mapping[int, int]) -> None:
        new = append_molecules(self.draft, batch, graphs)
        self.added.molecules += new
        self.added.known += len(batch) - new
        self.informative |= new > 0
        if valued := [m for m in batch if m.properties or m.forces or m.density]:
            if self.source is None:
                self.source = self._open_source()
                self.added.source = self.draft.state["sources"][self.source]["name"]
            labels = [Label(m.id, m.properties, None, m.density) for m in valued]
            novel = new == len(batch)
            self.added.values += append_values(
                self.draft, self.source, labels, self.quantities, novel
            )
            self.added.values += append_atomwise(self.draft, self.source, labels)
            for column in dict.fromkeys(column for m in valued for column in m.forces):
                pushed = [Label(m.id, {}, m.forces.get(column)) for m in valued]
                self.added.values += append_atomwise(self.draft, self.source, pushed, column)
            self.informative |= any(m.density for m in valued)
            if not novel:
                self._compare(valued)
                self._compare_densities([m for m in valued if m.density], self.source)

    def finish(self) -> Added:
        # A copy of a file, or an export, must not become a rival source of the same values.
        if not self.informative and not self.continues:
            self.draft.abandoned, self.added.values = True, 0
        return self.added

    def _open_source(self) -> int:
        """The named source; else the one that holds any of these files; else a new one."""
        draft, state = self.draft, self.draft.state
        owners, paths = draft.column("inputs", "id"), draft.column("inputs", "path").tolist()
        files = dict.fromkeys(self.files.tolist())
        name = self.name or (None if files else "imported")
        if name:
            source = find_source(state, kind="file", key=name)
        else:
            source = next((int(o) for o, p in zip(owners, paths, strict=True) if p in files), None)
        self.continues = source is not None
        if source is None:
            name = name or Path(Path(self.files[0].removesuffix(".gz")).name).stem
            source = new_source(state, name, kind="file", time=now())
            state["sources"][source]["key"] = self.name or state["sources"][source]["name"]
        held = {path for owner, path in zip(owners, paths, strict=True) if owner == source}
        fresh = text(file for file in files if file not in held)
        draft.append("inputs", {"id": np.full(len(fresh), source), "path": fresh})
        return source

    def _compare(self, molecules: list[Molecule]) -> None:
        """Note how the values differ from those of the same name, in this source and in others."""
        state = self.draft.state
        for column in dict.fromkeys(column for m in molecules for column in m.properties):
            offers = [(m, m.properties.get(column, math.nan)) for m in molecules]
            offers = [(m, value) for m, value in offers if math.isfinite(value)]
            ids = [m.id for m, _ in offers]
            held = {
                entry["source"]: self.draft.values([code], ids).tolist()
                for code, entry in enumerate(state["properties"])
                if entry["column"] == column
            }
            for index, (molecule, value) in enumerate(offers):
                pairs = {s: (v[index], value) for s, v in held.items() if not math.isnan(v[index])}
                self._judge(molecule.name, column, pairs)
        ids = [m.id for m in molecules if m.forces]
        forces = {
            entry["source"]: self.draft.forces(code, np.array(ids))
            for code, entry in enumerate(state["force_columns"])
            if entry["column"] == "forces"
        }
        for molecule in molecules:
            if (offered := molecule.forces.get("forces")) is not None:
                stored = {
                    s: by_id[molecule.id] for s, by_id in forces.items() if molecule.id in by_id
                }
                pairs = {s: _furthest_apart(array, offered) for s, array in stored.items()}
                self._judge(molecule.name, "forces", pairs)

    def _compare_densities(self, molecules: list[Molecule], source: int) -> None:
        rows = self.draft.find("densities", [m.id for m in molecules], source)
        for molecule, stored in zip(
            molecules, self.draft.take_atoms("densities", "bonding", rows), strict=True
        ):
            assert molecule.density
            pair = _furthest_apart(stored, molecule.density.bonding.astype(float))
            if abs(pair[0] - pair[1]) > SAME_TERM:
                self._judge(molecule.name, "a density term", {source: pair})

    def _judge(self, molecule: str, column: str, pairs: dict[int, tuple[float, float]]) -> None:
        """`pairs` holds (stored, offered) by source, after this source took what it lacked."""
        differing = {
            source: Conflict(molecule, column, self.draft.state["sources"][source]["name"], *pair)
            for source, pair in pairs.items()
            if not math.isclose(*pair, rel_tol=SAME_VALUE)
        }
        if self.source in differing:
            self.added.conflicts.append(differing[self.source])
        elif len(pairs) - len(differing) == 1:  # no other source has this value
            self.informative = True
            self.added.disagreements += [*differing.values()][:1]


def _furthest_apart(
    stored: NDArray[np.float64], offered: NDArray[np.float64]
) -> tuple[float, float]:
    component = np.abs(stored - offered).argmax()
    return float(stored.flat[component]), float(offered.flat[component])


def credit(record: Record, versions: Mapping[str, str], count: int) -> None:
    """Note which versions computed the next `count` molecules, in the order they are stored."""
    spells = record.setdefault("versions", [])
    if count:
        if not spells or spells[-1]["packages"] != versions:
            spells.append({"packages": dict(versions), "since": now(), "molecules": 0})
        spells[-1]["molecules"] += count
