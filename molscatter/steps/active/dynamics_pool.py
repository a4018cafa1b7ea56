"""Frames of the model's own dynamics, as candidates and as a goal."""

from dataclasses import dataclass, field, replace
from itertools import batched, cycle, islice
from math import ceil

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.models.dynamics import FRAME_FS, Conditions, Trajectory, simulate
from molscatter.models.model import Model
from molscatter.molecules.molecule import AS_GIVEN, Molecule
from molscatter.steps.active.pools import Drawn, Pool
from molscatter.steps.generate import Family, generated_ids
from molscatter.storage.store import Store

PREFIX = "dynamics-"
WALKERS = 20  # trajectories that go in step
SHAKE = 0.04  # Å, of each coordinate in the frames that come before any model
LAST_FRAMES = 2  # of a trajectory that stopped; one alone may belong to the test set


@dataclass
class DynamicsPool(Pool):
    """Trajectories start from the store's other molecules. Each has to last `picoseconds`."""

    has_own_goal = True

    conditions: Conditions
    picoseconds: float
    _tried: list[tuple[int, Trajectory]] = field(default_factory=list, init=False)
    """What a failed `try_out` found, by graph. It is the next pool."""

    def try_out(self, store: Store, model: Model) -> tuple[bool, str]:
        random = np.random.default_rng([0, len(store)])
        starts = _starts(store, random, model)
        # Many short trajectories find a weakness as surely as a long one, in a part of the time.
        copies = WALKERS // len(starts)
        trials = [(starts * copies, self.picoseconds / copies)] if copies > 1 else []
        trials += [(list(part), self.picoseconds) for part in batched(starts, WALKERS)]
        at = f"dynamics at {self.conditions.temperature:g} K"
        for some, picoseconds in trials:
            runs = self._simulate(model, some, picoseconds, random)
            if stopped := [run for _, run in runs if run.stop]:
                self._tried, first = runs, min(stopped, key=lambda run: run.picoseconds)
                where = f"after {first.picoseconds:g} ps of {first.start.title}"
                return False, f"{at} stopped {where}, as {first.stop}"
        each = f", for each of {len(starts)} molecules" if len(starts) > 1 else ""
        return True, f"{at} were stable for {self.picoseconds:g} ps{each}"

    def draw(self, store: Store, model: Model | None, size: int) -> Drawn:
        random = np.random.default_rng([1, len(store)])
        starts = _starts(store, random, model)
        if model is None:
            turns = islice(cycle(starts), size)
            return Drawn([(graph, [_shaken(frames[0], random)]) for graph, frames in turns])

        runs, self._tried = self._tried, []
        lacking = size - sum(len(run.frames) for _, run in runs)
        if lacking > 0:
            some = list(islice(cycle(starts), max(WALKERS, min(len(starts), size // WALKERS))))
            picoseconds = min(ceil(lacking / len(some)) * FRAME_FS / 1000, self.picoseconds)
            runs += self._simulate(model, some, picoseconds, random)
        sample: list[Family] = []
        urgent: list[Family] = []
        for graph, run in runs:
            end = max(len(run.frames) - LAST_FRAMES * bool(run.stop), 0)
            sample += [(graph, [frame]) for frame in run.frames[:end]]
            urgent += [(graph, [frame]) for frame in reversed(run.frames[end:])]
        return Drawn([sample[row] for row in random.permutation(len(sample))[:size]], urgent)

    def keep(self, store: Store, families: list[Family]) -> list[int]:
        """Under its molecule's graph, so that a stretched bond makes no frame another molecule."""
        before = len(generated_ids(store.including_removed(), PREFIX))
        graphs = {frame.id: graph for graph, (frame,) in families}
        numbered = enumerate(families, before + 1)
        store.add((replace(m, name=f"{PREFIX}{n}") for n, (_, (m,)) in numbered), graphs=graphs)
        return list(graphs)

    def _simulate(
        self, model: Model, starts: list[Family], picoseconds: float, random: np.random.Generator
    ) -> list[tuple[int, Trajectory]]:
        runs = simulate(
            model,
            [frames[random.integers(len(frames))] for _, frames in starts],
            self.conditions,
            picoseconds=picoseconds,
            random=random,
            patience=ceil(len(starts) / 2),
        )
        return [(graph, run) for (graph, _), run in zip(starts, runs, strict=True)]


def _starts(store: Store, random: np.random.Generator, model: Model | None) -> list[Family]:
    """Each molecule that can move, with its geometries; both in random order."""
    ids = random.permutation(np.setdiff1d(store.ids(), generated_ids(store, PREFIX)))
    found: dict[tuple[int, int, int], list[Molecule]] = {}
    for graph, m in zip(store.column("graph", ids).tolist(), store.molecules(ids), strict=True):
        if len(m.numbers) > 1 and (model is None or model.composition.covers(m)):
            found.setdefault((graph, m.charge, m.multiplicity), []).append(m)
    if not found:
        raise MolscatterError("[dynamics] has no molecule to start from; list some under [add]")
    if model and not model.has_forces:
        raise MolscatterError(f"[dynamics] needs a model with forces: {model.lack_of_forces()}")
    return [(graph, frames) for (graph, *_), frames in found.items()]


def _shaken(molecule: Molecule, random: np.random.Generator) -> Molecule:
    positions = molecule.positions + random.normal(0, SHAKE, molecule.positions.shape)
    return replace(molecule, positions=positions, geometry=AS_GIVEN)
