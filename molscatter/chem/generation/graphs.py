"""Every sensible bond graph of given elements and size, once each, in a seeded order.

Graphs are drawn at random while that still finds new ones. What is left of a size is then
enumerated, so the sequence ends only when the space is truly used up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from random import Random

from rdkit import Chem

from molscatter.chem.generation.rules import VALENCES, is_sensible, is_viable

# These were set by judgement, not fitted. Changing one changes every seed's sequence, and so needs
# a new `Space.algorithm_version`.
PATIENCE = 100  # repeats in a row, before drawing gives way to enumeration
REJECTION_WEIGHT = 0.05  # a graph that breaks the rules says little about how many are left
AROMATIC_SHARE = 0.2  # chance would almost never close an aromatic ring
RING_ODDS = {2: 8.0, 3: 1.0, 4: 1.5, 5: 6.0, 6: 8.0, 7: 2.0, 8: 1.0}  # 2: one more bond order
BOND_TYPES = {1: Chem.BondType.SINGLE, 2: Chem.BondType.DOUBLE, 3: Chem.BondType.TRIPLE}


def distinct_smiles(elements: Sequence[str], sizes: range, seed: int) -> Iterator[str]:
    """Canonical SMILES. Each size of heavy-atom skeleton gets a share in proportion to it."""
    random = Random(seed)
    streams = {size: _of_size(elements, size, random) for size in sizes}
    while streams:
        (size,) = random.choices(list(streams), weights=list(streams))
        smiles = next(streams[size], None)
        if smiles:
            yield smiles
        else:
            del streams[size]


@dataclass
class _Skeleton:
    """Heavy atoms and their bonds. Hydrogens fill the valences that are left."""

    symbols: list[str]
    bonds: list[tuple[int, int]]
    """A pair is listed twice for a double bond, with the lower index first."""

    def free_valences(self) -> list[int]:
        free = [VALENCES[symbol] for symbol in self.symbols]
        for first, second in self.bonds:
            free[first] -= 1
            free[second] -= 1
        return free

    def with_atom(self, symbol: str, partners: Sequence[int]) -> "_Skeleton":
        bonds = [(partner, len(self.symbols)) for partner in partners]
        return _Skeleton([*self.symbols, symbol], self.bonds + bonds)

    def to_graph(self) -> Chem.Mol:
        graph = Chem.RWMol()
        for symbol in self.symbols:
            graph.AddAtom(Chem.Atom(symbol))
        for pair in dict.fromkeys(self.bonds):
            graph.AddBond(*pair, BOND_TYPES[self.bonds.count(pair)])
        Chem.SanitizeMol(graph)
        return graph


def _of_size(elements: Sequence[str], size: int, random: Random) -> Iterator[str]:
    seen: set[str] = set()
    misses = 0.0
    while misses < PATIENCE:
        skeleton = _draw(elements, size, random)
        graph = skeleton.to_graph() if skeleton else None
        if graph is None or not is_sensible(graph):
            misses += REJECTION_WEIGHT
            continue
        smiles = Chem.MolToSmiles(graph)
        if smiles in seen:
            misses += 1
        else:
            misses = 0
            seen.add(smiles)
            yield smiles
    for _, graph, smiles in _enumerate(elements, size):
        if smiles not in seen and is_sensible(graph):
            yield smiles


def _draw(elements: Sequence[str], size: int, random: Random) -> _Skeleton | None:
    """A random tree, perhaps on an aromatic ring, with rings and multiple bonds added."""
    others = [symbol for symbol in elements if symbol != "C"]
    carbon_share = random.uniform(0.4, 0.95) if "C" in elements else 0.0

    def element() -> str:
        return random.choice(others) if others and random.random() >= carbon_share else "C"

    if size >= 5 and random.random() < AROMATIC_SHARE:
        ring = random.randint(5, min(size, 6))
        bonds = [(0, ring - 1), *((atom, atom + 1) for atom in range(ring - 1))]
        doubles = [(atom, atom + 1) for atom in range(0, ring - 1, 2)]
        skeleton = _Skeleton([element() for _ in range(ring)], bonds + doubles)
    else:
        skeleton = _Skeleton([element()], [])
    if min(skeleton.free_valences()) < 0:
        return None
    while len(skeleton.symbols) < size:
        free = skeleton.free_valences()
        if not any(free):
            return None
        skeleton = skeleton.with_atom(element(), random.choices(range(len(free)), weights=free))
    for _ in range(random.randint(0, min(size // 2 + 1, 5))):
        _add_bond(skeleton, random)
    return skeleton


def _add_bond(skeleton: _Skeleton, random: Random) -> None:
    """Closes a ring or raises a bond's order, at a random atom that has room for it."""
    free = skeleton.free_valences()
    if not any(free):
        return
    (start,) = random.choices(range(len(free)), weights=free)
    reached, shell = {start}, {start}
    odds: dict[tuple[int, int], float] = {}
    for weight in RING_ODDS.values():
        shell = {
            end for pair in skeleton.bonds if shell.intersection(pair) for end in pair
        } - reached
        reached |= shell
        odds |= {(min(start, end), max(start, end)): weight for end in sorted(shell) if free[end]}
    odds = {pair: weight for pair, weight in odds.items() if skeleton.bonds.count(pair) < 3}
    if odds:
        skeleton.bonds += random.choices(list(odds), weights=list(odds.values()))


def _enumerate(elements: Sequence[str], size: int) -> Iterator[tuple[_Skeleton, Chem.Mol, str]]:
    """All viable graphs: each is a viable one with one atom fewer, and that atom."""
    smaller = (s for s, _, _ in _enumerate(elements, size - 1)) if size > 1 else [_Skeleton([], [])]
    seen: set[str] = set()
    for parent in smaller:
        for skeleton in _extensions(parent, elements):
            graph = skeleton.to_graph()
            if is_viable(graph):
                smiles = Chem.MolToSmiles(graph)
                if smiles not in seen:
                    seen.add(smiles)
                    yield skeleton, graph, smiles


def _extensions(parent: _Skeleton, elements: Sequence[str]) -> Iterator[_Skeleton]:
    free = parent.free_valences()
    for symbol in elements:
        for count in range(1, VALENCES[symbol] + 1) if free else [0]:
            for partners in combinations_with_replacement(range(len(free)), count):
                if all(partners.count(atom) <= min(free[atom], 3) for atom in partners):
                    yield parent.with_atom(symbol, partners)
