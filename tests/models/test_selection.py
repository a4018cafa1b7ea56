import numpy as np
import pytest

from molscatter import fit
from molscatter.models.selection import choose
from molscatter.models.selection.design import NOISE, most_informative
from molscatter.molecules.molecule import Molecule
from tests.samples import displaced, morse


def kernel_of(points):
    return np.exp(-np.square(np.subtract.outer(points, points)) / 2)


def test_a_batch_takes_one_from_each_crowd_the_largest_first_and_no_loner():
    points = np.array([0.0] + [0.01] * 9 + [10.0] * 3 + [20.0] * 6 + [30.0])
    rows = most_informative(kernel_of(points), known=1, count=2)
    assert points[1:][rows].tolist() == [20, 10]


def test_a_cheap_label_wins_over_a_slightly_better_one():
    points = np.array([0.0] + [10.0] * 4 + [20.0] * 5)
    costs = np.where(points[1:] == 20, 2.0, 1.0)
    assert points[1:][most_informative(kernel_of(points), known=1, count=1, costs=costs)] == 10


def test_each_choice_lowers_the_others_variance_as_far_as_any_could(monkeypatch):
    monkeypatch.setattr("molscatter.models.selection.design.POWER", 2)
    kernel = kernel_of(np.random.default_rng(0).uniform(0, 30, 40))

    def variances(rows):
        block = kernel[np.ix_(rows, rows)] + NOISE * np.eye(len(rows))
        return np.diag(kernel - kernel[:, rows] @ np.linalg.solve(block, kernel[rows]))

    def gain(rows, row):
        return np.delete(variances(rows) - variances([*rows, row]), [0, 1, 2, row]).sum()

    rows = [0, 1, 2]
    for _ in range(12):
        rows.append(max(set(range(40)) - set(rows), key=lambda row: gain(rows, row)))
    assert (most_informative(kernel, known=3, count=12) + 3).tolist() == rows[3:]


@pytest.mark.parametrize(("agrees", "place"), [(True, 50), (False, 60)])
def test_an_estimate_steers_only_if_it_erred_with_the_labels(agrees, place):
    points = np.array([0.0, 10, 20, 30] + [50.0] * 4 + [60.0] * 5)
    estimates = np.array([1.0, -1, 1, -1] + [5.0] * 4 + [0.0] * 5)
    labels = estimates[:4] if agrees else np.ones(4)
    rows = most_informative(kernel_of(points), known=4, count=1, rehearsal=(labels, estimates))
    assert points[4:][rows] == place


@pytest.mark.parametrize("kind", ["kernel", "ridge", "neural"])
def test_strangers_lead_and_then_what_is_new_to_the_model(kind, monkeypatch):
    monkeypatch.setattr("molscatter.models.potential.regressor.MOST_EPOCHS", 2)

    def frames(name, seeds):
        return [Molecule.from_atoms(displaced(name, seed, size=0.01)) for seed in seeds]

    labelled = [*frames("H2O", range(4)), *frames("CH4", range(4))]
    model = fit(labelled, [morse(m.to_atoms())[0] for m in labelled], model=kind, smiles=False)
    candidates = [*frames("H2O", range(4, 9)), *frames("CH3OH", range(3)), *frames("NH3", [0])]
    rows = choose(model, labelled=labelled, candidates=candidates, count=2)
    assert [candidates[row].formula for row in rows] == ["H3N", "CH4O"]
    everything = choose(model, labelled=labelled, candidates=candidates, count=99)
    assert sorted(everything) == list(range(9))
