"""New molecules, until the store holds the count that was asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.generation.space import Space
from molscatter.chem.methods.contract import LabelMethod
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import graph_keys
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import progress_bar, say
from molscatter.steps import label
from molscatter.storage.records import Failure
from molscatter.storage.store import Store
from molscatter.workers import Job, Pool

PREFIX = "gen-"
BATCH_GEOMETRIES = 500  # what a kill can cost: seconds with a force field
RELAXED_PER_WORKER = 4  # and minutes with DFT

Family = tuple[int, list[Molecule]]
"""A graph's key and its geometries."""


@dataclass(frozen=True)
class Generated:
    molecules: int
    geometries: int
    held: int
    """Molecules of the same settings that the store had already."""
    exhausted: bool

    def __str__(self) -> str:
        text = f"generated {self.molecules} molecules"
        if self.geometries != self.molecules:
            text += f" in {self.geometries} geometries"
        if self.exhausted:
            return f"{text}; the space is used up: allow more heavy atoms or elements for more"
        if self.held:
            text += f"; the store had {self.held} from the same settings and seed"
        return text


def generate(
    store: Store,
    space: Space,
    count: int,
    method: LabelMethod | None = None,
    workers: int | None = None,
) -> Generated:
    """Bring the molecules that these settings have made up to `count`, relaxed by `method` if any.

    A graph that the store has from anywhere else is passed over and does not count. Batches land
    in the sequence's order, so a run that is killed and repeated ends as an unbroken one does.
    """
    if count < 1:
        raise MolscatterError(f"the count is {count}; it must be at least 1")
    held = made = count_generated(store, space, method)
    geometries = 0
    with progress_bar("generating", max(count - held, 0)) as advance:
        for batch in new_families(store, space, count - held, advance, method, workers):
            geometries += len(add_families(store, batch, _prefix(space, method), made))
            made += len(batch)
    return Generated(made - held, geometries, held, exhausted=made < count)


def add_families(store: Store, families: list[Family], prefix: str, after: int) -> list[int]:
    """Store them under names numbered from `after` + 1, and return the ids."""
    molecules, graphs = [], {}
    for number, (key, family) in enumerate(families, after + 1):
        for index, molecule in enumerate(family, 1):
            suffix = f".{index}" if len(family) > 1 else ""
            molecules.append(replace(molecule, name=f"{prefix}{number}{suffix}"))
            graphs[molecule.id] = key
    store.add(molecules, graphs=graphs)
    return list(graphs)


def count_generated(store: Store, space: Space, method: LabelMethod | None = None) -> int:
    return len(np.unique(store.column("graph", generated_ids(store, _prefix(space, method)))))


def generated_ids(store: Store, prefix: str = PREFIX) -> NDArray[np.int64]:
    view = store.frozen()
    return view.ids()[np.strings.startswith(view.column("name").astype("T", copy=False), prefix)]


def new_families(
    store: Store,
    space: Space,
    count: int,
    advance: Callable[[int], None],
    method: LabelMethod | None = None,
    workers: int | None = None,
    admits: Callable[[int], bool] = lambda key: True,
) -> Iterator[list[Family]]:
    """In batches, the first `count` graphs of `space` that the store lacks. Stores nothing."""
    known = set(store.column("graph").tolist())

    def unseen() -> Iterator[tuple[str, int]]:
        for smiles, key in space.graphs():
            if key not in known and admits(key):
                known.add(key)
                yield smiles, key

    # Not threads: RDKit swaps the handler of Ctrl-C as it embeds, and two at once lose it for good.
    graphs, pool = unseen(), Pool(workers)
    size = RELAXED_PER_WORKER * pool.size if method else BATCH_GEOMETRIES // (1 + space.displaced)
    size = max(size // space.conformers, 1)
    with pool:
        while count > 0 and (built := _build(space, islice(graphs, min(size, count)), pool)):
            if method:
                relaxed = _relax({m: key for key, ms, _ in built for m in ms}, method, workers)
                for _, minima, _ in built:
                    minima[:] = [relaxed[m] for m in minima if m in relaxed]
            batch = [(key, minima + samples) for key, minima, samples in built if minima]
            count -= len(batch)
            advance(len(batch))
            yield batch


def _build(
    space: Space, graphs: Iterator[tuple[str, int]], pool: Pool
) -> list[tuple[int, list[Molecule], list[Molecule]]]:
    """Each graph's key, minima and displaced geometries, in the order given."""
    jobs = (Job((i, *graph), partial(space.geometries, graph[0])) for i, graph in enumerate(graphs))
    built = {}
    for done in pool.run(jobs):
        place, smiles, key = done.key
        if done.cause:
            raise MolscatterError(f"could not build {smiles}: {done.cause}")
        built[place] = key, *done.result
    return [built[place] for place in sorted(built)]


def _prefix(space: Space, method: LabelMethod | None) -> str:
    """Names tell which settings made a molecule, and survive an export."""
    return f"{PREFIX}{space.key[:8]}{method.key[:4] if method else ''}-"


def _relax(
    keys: dict[Molecule, int], method: LabelMethod, workers: int | None
) -> dict[Molecule, Molecule]:
    """Those that reached a minimum with the graph that they started with."""
    relaxed = {}
    for start, end in label.relax(list(keys), method, workers):
        if isinstance(end, Failure):
            say(f"left out {start.smiles}: {end.cause}")
        elif graph_keys([end]) != [keys[start]]:
            say(f"left out {start.smiles}: its bonds changed as it relaxed")
        else:
            relaxed[start] = end
    return relaxed
