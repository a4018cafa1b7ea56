"""Families of geometries. Each has one set of atoms, so its energy differences can be learned."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from rdkit import rdBase

from distillation.graphs import Graphs
from distillation.moves import Moves, docked
from distillation.sources import Sources, skeleton_keys
from distillation.teacher import HALIDES
from molscatter.chem.generation.geometries import conformers, displaced
from molscatter.models.arrays import Floats
from molscatter.models.potential.frames import Frames
from molscatter.molecules.molecule import Molecule

FAMILY = 6  # geometries; the first is the nearest to a minimum
MAX_ATOMS = 80
MAX_CHARGE = 2
THERMAL_STEPS = 100
SHARES = {
    "generated": 0.24,
    "small fragment": 0.13,
    "fragment": 0.18,
    "drug": 0.09,
    "oddity": 0.15,  # they cost few atoms, and no other molecule teaches their bonds
    "monomer": 0.018,
    "halide": 0.002,
    "cluster": 0.19,
}


def draw_families(sources: Path, count: int, seed: int) -> Frames:
    """That many families, one after the other. They depend on the seed alone."""
    sampler, molecules = _Sampler(_loaded(sources), seed), []
    with rdBase.BlockLogs():
        while len(molecules) < count * FAMILY:
            # One odd graph in thousands trips RDKit, which raises all kinds of error.
            with suppress(Exception):
                molecules += sampler.family()
    frames = Frames.of(molecules)
    families = seed * count + np.arange(len(frames)) // FAMILY
    return replace(frames, positions=frames.positions.astype(np.float32), families=families)


_loaded = cache(Sources.load)


class _Sampler:
    def __init__(self, sources: Sources, seed: int) -> None:
        self.sources = sources
        self.excluded = set(sources.excluded.tolist())
        self.graphs = Graphs(sources.drugs.astype(str).tolist(), seed)
        self.random = np.random.default_rng(seed)
        self.small: list[Molecule] = []  # they serve again in clusters

    def family(self) -> list[Molecule]:
        """It is empty where the draw was of no use."""
        kind = self.random.choice(list(SHARES), p=list(SHARES.values()))
        if kind == "cluster":
            molecule, frames = self._cluster()
        elif kind == "halide":
            molecule = self._halide()
            frames = [molecule.positions] * FAMILY
        elif kind in ("drug", "oddity", "monomer"):
            molecule = self.sources.draw(kind, self.random)
            frames = self._around(molecule)
        else:
            smiles = self._smiles(kind)
            found = conformers(smiles, 1)
            if not found or not self.excluded.isdisjoint(skeleton_keys(found[0])):
                return []
            molecule = replace(found[0], smiles=smiles)
            frames = self._around(molecule)
            if np.count_nonzero(molecule.numbers > 1) <= 9 and not molecule.charge:
                self.small.append(molecule)
        is_closed_shell = (molecule.numbers.sum() - molecule.charge) % 2 == 0
        is_small = len(molecule.numbers) <= MAX_ATOMS and abs(molecule.charge) <= MAX_CHARGE
        if not (is_closed_shell and is_small):
            return []
        return [replace(molecule, positions=positions) for positions in frames]

    def _smiles(self, kind: str) -> str:
        if kind == "generated":
            return self.graphs.generated(self.random.choice([4, 7, 9, 9, 9, 11]))
        return self.graphs.fragment(10 if kind == "small fragment" else 20)

    def _around(self, molecule: Molecule) -> list[Floats]:
        """The geometry itself, torsions, thermal frames, and a rough one."""
        moves = Moves(molecule, self.random)
        frames = [moves.shaken(0.001, 0.015), moves.turned()]
        frames.append(Moves(replace(molecule, positions=frames[1]), self.random).turned())
        frames[2] = frames[2] + (moves.shaken(0.005, 0.03) - molecule.positions)
        if molecule.smiles and len(molecule.numbers) > 1:
            # Half of the starting heat goes into the potential energy.
            hot = displaced(molecule, self.random.uniform(300, 1800), steps=THERMAL_STEPS)
            frames += [frame.positions for frame in islice(hot, 2)]
        else:
            frames += [moves.shaken(0.01, 0.04), moves.shaken(0.03, 0.08)]
        return [
            *frames,
            moves.stretched() if self.random.random() < 0.4 else moves.shaken(0.02, 0.12),
        ]

    def _cluster(self) -> tuple[Molecule, list[Floats]]:
        """Two to four molecules, of which the last moves in and out."""
        cluster = self._partner()
        for _ in range(self.random.choice([1, 2, 3], p=[0.85, 0.1, 0.05])):
            guest = self._partner(may_be_charged=not cluster.charge)
            positions, direction = docked(cluster, guest, self.random)
            cluster = Molecule(
                np.concatenate([cluster.numbers, guest.numbers]),
                np.concatenate([cluster.positions, positions]),
                charge=cluster.charge + guest.charge,
            )
        moving = np.zeros_like(cluster.positions)
        moving[-len(guest.numbers) :] = direction
        # The teacher smears an ion's charge over a distant partner.
        farthest = 2.5 if cluster.charge else 7.0
        limits = [(-0.1, 0.1), (-0.6, -0.1), (-0.3, 0.3), (0.2, 0.8), (0.8, 2.0), (2.0, farthest)]
        return cluster, [cluster.positions + self.random.uniform(*pair) * moving for pair in limits]

    def _halide(self) -> Molecule:
        return Molecule(self.random.choice(list(HALIDES), 1), np.zeros((1, 3)), charge=-1)

    def _partner(self, *, may_be_charged: bool = True) -> Molecule:
        draw = self.random.random()
        if draw < 0.01 and may_be_charged:
            return self._halide()
        if draw < 0.15:
            molecule = _water()
        elif draw < 0.55 and self.small:
            molecule = self.small[self.random.integers(len(self.small))]
        else:
            molecule = self.sources.draw("oddity" if draw > 0.95 else "monomer", self.random)
        if molecule.charge and not may_be_charged:
            return self._partner(may_be_charged=False)
        return replace(molecule, positions=Moves(molecule, self.random).shaken(0.002, 0.02))


@cache
def _water() -> Molecule:
    return conformers("O", 1)[0]
