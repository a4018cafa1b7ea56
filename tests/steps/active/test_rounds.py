import re
from dataclasses import replace
from math import inf

import numpy as np
import pytest
from ase.units import kB

from molscatter.chem.generation.space import Space
from molscatter.chem.xtb import XTB
from molscatter.errors import MolscatterError
from molscatter.models import dynamics
from molscatter.models.dynamics import Conditions, simulate
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.steps.active import budget
from molscatter.steps.active.budget import Budget
from molscatter.steps.active.dynamics_pool import DynamicsPool
from molscatter.steps.active.goal import Goal, growth_needed
from molscatter.steps.active.pools import GeneratedPool, StoredPool
from molscatter.steps.active.rounds import Learner
from molscatter.steps.active.split import Split
from molscatter.steps.label import label
from molscatter.steps.report import build_report
from molscatter.steps.runs import RunRecord, TrainingRequest
from molscatter.storage.store import Store
from tests.samples import displaced

METHOD, FRAMES = XTB(), Split(by_frame=True)
REQUEST = TrainingRequest(target="atomization_energy@gfn2-xtb", model="ridge")
HOT = Conditions(temperature=500, timestep=1)


def water(folder, count):
    store = Store(folder)
    store.add(Molecule.from_atoms(displaced("H2O", seed)) for seed in range(count))
    return store


def learn(store, pool, count, forces=False, **options):
    """The verdict, and what the run said."""
    said = []
    learner = Learner(
        store=store,
        pool=pool,
        method=METHOD,
        label=lambda ids, deadline: label(store, METHOD, ids=ids, forces=forces),
        budget=Budget(count),
        tell=said.append,
        **{"split": FRAMES, "pool_size": 200} | options,
    )
    learner.start()
    return learner.learn(REQUEST), said


def test_a_budget_is_spent_in_rounds_and_the_test_set_grows(tmp_path):
    store = water(tmp_path, 150)
    verdict, said = learn(store, StoredPool(METHOD), 60, goal=Goal(mae=1e-9))
    records = [RunRecord.of(run) for run in store.runs()]
    assert len(store.labelled()) == 60
    assert [record.n + record.tested for record in records] == [25, 50, 60]
    assert records[-1].tested == 12
    assert re.match("the budget is spent, after 60 .*does not lead to the goal", said[-1])

    figures = build_report(store).figures
    assert figures["held_out"]["mae"] == pytest.approx(verdict.errors.mae)
    assert [group["reason"] for group in figures["untested"]] == ["kept for training"]
    assert len(records[-1].curves[0]["learning_curve"]) == 3

    goal = Goal(mae=verdict.errors.mae / 1.5)
    assert re.search(
        r"asks for about \d+ more", learn(store, StoredPool(METHOD), 0, goal=goal)[1][-1]
    )
    assert len(store.runs()) == 3


def test_a_goal_ends_the_run_once_enough_molecules_confirm_it(tmp_path):
    store = water(tmp_path, 150)
    verdict, said = learn(store, StoredPool(METHOD), 150, goal=Goal(mae=5))
    assert said[-1].startswith("the goal is met, after 100 new")
    assert verdict.errors.tested == 20
    assert "after 0 new" in learn(store, StoredPool(METHOD), 150, goal=Goal(mae=5))[1][-1]


def test_a_pool_that_runs_out_is_labelled_whole(tmp_path):
    store = water(tmp_path, 15)
    assert "the pool is used up, after 15" in learn(store, StoredPool(METHOD), 99)[1][-1]


def test_a_store_that_the_method_cannot_treat_is_named(tmp_path):
    store = Store(tmp_path)
    store.add([Molecule([92, 8], [[0, 0, 0], [0, 0, 1.8]])])
    with pytest.raises(MolscatterError, match="no molecule that gfn2-xtb can label"):
        learn(store, StoredPool(METHOD), 9)


def test_only_the_chosen_of_a_generated_pool_are_stored(tmp_path):
    store, pool = Store(tmp_path), GeneratedPool(Space(("C", "O"), max_heavy=5), workers=1)
    learn(store, pool, 30, split=Split(), pool_size=20)
    assert len(store.labelled()) == len(set(store.column("graph"))) == len(store) == 30


def test_a_budget_of_time_takes_little_more_than_it_labels(monkeypatch):
    clock, labelled = [0.0], []
    monkeypatch.setattr(budget, "time", lambda: clock[0])
    allowed = Budget(seconds=50)

    def label_one_a_second(part):
        for each in part:
            if clock[0] < allowed.deadline:
                clock[0] += 1
                labelled.append(each)

    assert allowed.spend(list(range(20)), label_one_a_second) == 20
    assert allowed.left == inf
    assert allowed.spend(list(range(20, 99)), label_one_a_second) == 30
    assert (labelled, allowed.left) == (list(range(50)), 0)


def test_the_learning_curve_says_how_many_more():
    steep = [(n, 100 / n) for n in (1000, 3000, 9000, 27000)]
    assert growth_needed(steep, excess=2) == pytest.approx(2, rel=0.05)
    assert growth_needed([(50, 3.0)], excess=2) == pytest.approx(4)
    assert growth_needed([(n, 3.0) for n, _ in steep], excess=2) == inf


def test_dynamics_from_one_geometry_become_stable(tmp_path):
    store = water(tmp_path, 1)
    pool = DynamicsPool(HOT, picoseconds=0.1)
    verdict, said = learn(store, pool, 150, forces=True, pool_size=40)
    assert re.match("the goal is met.*500 K were stable for 0.1 ps", said[-1])
    assert len(set(store.column("graph"))) == 1
    assert "MAE of forces" in build_report(store).html

    # Far hotter, it stops, and the frames where it did are labelled first.
    hotter = DynamicsPool(replace(HOT, temperature=20_000), picoseconds=0.2)
    assert hotter.try_out(store, verdict.model)[0] is False
    drawn = hotter.draw(store, verdict.model, 5)
    novelty = verdict.model.assess([frame for _, (frame,) in drawn.urgent]).novelty
    assert novelty.max() > dynamics.UNSURE
    assert len(store) == len(store.labelled()) + 1


class Spring:
    """Enough of a model: a bond of 1.1 Å with that stiffness, in eV/Å²."""

    def __init__(self, stiffness):
        self.stiffness, self.uncertainty = stiffness, self

    def assess(self, frames):
        self.novelty = np.zeros(len(frames))
        return self

    def surface(self, molecules):
        offset = np.subtract(*molecules[0].positions)
        pull = self.stiffness * (1.1 / np.linalg.norm(offset) - 1) * offset * KCAL_PER_EV
        return None, [np.array([pull, -pull])]


def test_the_dynamics_have_their_temperature_and_stop_at_a_broken_bond(monkeypatch):
    monkeypatch.setattr(dynamics, "FRICTION", 0.1)
    start, random = Molecule([6, 8], [[0, 0, 0], [0, 0, 1.1]]), np.random.default_rng(0)
    options = {"picoseconds": 4, "random": random, "patience": 1}
    (run,) = simulate(Spring(50), [start], HOT, **options)
    assert (run.picoseconds, run.stop) == (4, "")
    lengths = [np.linalg.norm(np.subtract(*frame.positions)) for frame in run.frames]
    assert 50 * np.var(lengths) / kB == pytest.approx(500, rel=0.25)
    assert simulate(Spring(0), [start], HOT, **options)[0].stop == "a bond broke"
