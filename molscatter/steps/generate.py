"""New molecules, until the store holds the count that was asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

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
from molscatter.workers import Pool

PREFIX = "gen-"
BATCH_GEOMETRIES = 500  # what a kill can cost: seconds with a force field
RELAXED_PER_WORKER = 4  # and minutes with DFT
QUICKLY_RELAXED_PER_WORKER = 50  # and seconds with xTB

type Family = tuple[int, list[Molecule]]
"""A graph's key and its geometries."""


class _Built(NamedTuple):
    graph: int
    minima: list[Molecule]
    displaced: list[Molecule]


@dataclass(frozen=True)
class Generated:
    """What one call of `generate` did.

    Attributes:
        molecules: The number of new bond graphs.
        geometries: The number of their conformers and displaced geometries.
        held: The number of molecules of the same settings that the store had already.
        exhausted: Whether the space ran out before the count was reached.
    """

    molecules: int
    geometries: int
    held: int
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
    """Brings the molecules that these settings have made up to `count`.

    A graph that the store has from anywhere else is passed over and does not count. Batches land
    in the sequence's order, so a run that is killed and repeated ends as an unbroken one does.

    Args:
        store: Where they go.
        space: Their elements, sizes, seed and geometries.
        count: The total for these settings. Those that were removed since still count.
        method: If given, it relaxes each conformer.
        workers: The most processes. By default, one for each usable core.
    """
    if count < 1:
        raise MolscatterError(f"the count is {count}; it must be at least 1")
    held = made = count_generated(store, space, method)
    geometries = 0
    with progress_bar("generating", max(count - held, 0)) as advance:
        for batch in new_families(
            store, space, count=count - held, advance=advance, method=method, workers=workers
        ):
            geometries += len(add_families(store, batch, prefix=_prefix(space, method), after=made))
            made += len(batch)
    return Generated(
        molecules=made - held, geometries=geometries, held=held, exhausted=made < count
    )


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
    """The molecules that these settings have made, with any that were removed since."""
    ever = store.including_removed()
    return len(np.unique(ever.column("graph", generated_ids(ever, _prefix(space, method)))))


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
) -> Iterator[list[Family]]:
    """In batches, the first `count` graphs of `space` that the store lacks. Stores nothing."""
    known = set(store.including_removed().column("graph").tolist())

    def unseen() -> Iterator[tuple[str, int]]:
        for smiles, key in space.graphs():
            if key not in known:
                known.add(key)
                yield smiles, key

    # Not threads: RDKit swaps the handler of Ctrl-C as it embeds, and two at once lose it for good.
    graphs, pool = unseen(), Pool(workers)
    size = _batch_size(space, method, workers=pool.size)
    with pool:
        while count > 0:
            built = _build(space, list(islice(graphs, min(size, count))), pool)
            if not built:
                break
            if method:
                built = _relaxed(built, method, workers)
            batch = [(each.graph, each.minima + each.displaced) for each in built if each.minima]
            count -= len(batch)
            advance(len(batch))
            yield batch


def _batch_size(space: Space, method: LabelMethod | None, workers: int) -> int:
    """In graphs."""
    if method is None:
        conformers = BATCH_GEOMETRIES // (1 + space.displaced)
    elif method.in_process:
        conformers = QUICKLY_RELAXED_PER_WORKER * workers
    else:
        conformers = RELAXED_PER_WORKER * workers
    return max(conformers // space.conformers, 1)


def _build(space: Space, graphs: list[tuple[str, int]], pool: Pool) -> list[_Built]:
    """For each SMILES and graph key, in order."""
    outcomes = pool.map(space.geometries, [smiles for smiles, _ in graphs])
    built = []
    for (smiles, key), outcome in zip(graphs, outcomes, strict=True):
        if outcome.cause:
            raise MolscatterError(f"could not build {smiles}: {outcome.cause}")
        minima, displaced = outcome.result
        built.append(_Built(graph=key, minima=minima, displaced=displaced))
    return built


def _prefix(space: Space, method: LabelMethod | None) -> str:
    """Names tell which settings made a molecule, and survive an export."""
    return f"{PREFIX}{space.key[:8]}{method.key[:4] if method else ''}-"


def _relaxed(built: list[_Built], method: LabelMethod, workers: int | None) -> list[_Built]:
    """With those conformers that reached a minimum and kept their graph."""
    keys = {conformer: each.graph for each in built for conformer in each.minima}
    relaxed = {}
    for start, end in label.relax(list(keys), method, workers=workers):
        if isinstance(end, Failure):
            say(f"left out {start.smiles}: {end.cause}")
        elif graph_keys([end]) != [keys[start]]:
            say(f"left out {start.smiles}: its bonds changed as it relaxed")
        else:
            relaxed[start] = end
    return [
        each._replace(minima=[relaxed[start] for start in each.minima if start in relaxed])
        for each in built
    ]
