import numpy as np
import pytest
import torch
from ase import Atoms

from molscatter.models import Kernel
from molscatter.models.atomwise.kernel.gaussian_process import solve
from molscatter.models.atomwise.kernel.split import Split
from molscatter.models.atomwise.kernel.sums import BatchGram, add_gram
from molscatter.models.solvers.finite_differences import CentralDifferences
from molscatter.models.solvers.threads import Threads
from tests.samples import dataset, displaced, morse


def test_kernel_sums_and_their_gradient_equal_the_plain_double_sum():
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(700, 3, dtype=torch.float64, generator=generator, requires_grad=True)
    owners = torch.arange(700) // 7 * 2  # every other molecule lacks the element
    members = torch.nn.functional.one_hot(owners).double()
    squares = (points[:, None] - points).square().sum(2)
    expected = members.T @ (1 / (1 + squares)) @ members
    gram = torch.zeros_like(expected)
    add_gram(gram, points.detach(), owners, 2.0, Threads())
    torch.testing.assert_close(gram.tril(), 2 * expected.tril())

    found = BatchGram.apply(points, owners, len(gram), Threads())
    torch.testing.assert_close(found, expected)
    weights = torch.randn(gram.shape, dtype=torch.float64, generator=generator)
    torch.testing.assert_close(
        *(torch.autograd.grad(g, points, weights) for g in (found, expected))
    )


def test_the_errors_of_a_solve_are_those_of_fits_without_each_group():
    x = torch.linspace(0, 6, 30, dtype=torch.float64).roll(7)
    gram, values = 1 / (1 + (x[:, None] - x) ** 2), x.sin() + 0.1 * (40 * x).cos()
    groups = np.arange(30) // 3
    solution = solve(gram.clone(), values, held_groups=groups[21:], noise=1e-3, scored=9)
    noise = ((values - gram @ solution.weights) / solution.weights).median()
    found = torch.from_numpy(solution.held_out(groups[21:])[0])
    for group in (7, 8, 9):
        out = torch.from_numpy(groups == group)
        weights = torch.linalg.solve(gram[~out][:, ~out] + noise * torch.eye(27), values[~out])
        errors = gram[out][:, ~out] @ weights - values[out]
        torch.testing.assert_close(found[out[21:]], errors, atol=1e-6, rtol=1e-4)


def test_errors_that_the_metric_has_seen_are_raised_to_the_size_of_the_others():
    groups = np.arange(4000) // 2
    split = Split.of(groups, is_fitted=True, seed=0)
    assert not set(groups[split.held]) & set(groups[~split.held])
    assert not set(groups[split.scored]) & set(groups[~split.scored])
    deviations = np.random.default_rng(0).uniform(0.5, 2, 4000)
    errors = np.where(split.scored, np.where(split.held, 1, -0.6) * deviations, np.nan)
    corrected = split.corrected(errors, deviations**2)
    assert np.abs(corrected[split.scored]) == pytest.approx(deviations[split.scored])
    assert 2500 <= np.count_nonzero(~np.isnan(corrected)) <= 2502


def test_the_forces_of_held_out_molecules_are_learned_too():
    names = ["H2O", "NH3", "H2CO", "HCN", "CH4"]
    structures = [displaced(name, 0) for name in names]
    energies, forces = zip(*map(morse, structures), strict=True)
    kernel = Kernel().fit(structures, energies, forces=forces)
    held = np.flatnonzero(Split.of(np.arange(5), is_fitted=True, seed=0).held)
    differences = CentralDifferences.of([structures[r] for r in held], [forces[r] for r in held])
    found = kernel.predict(differences.forward) - kernel.predict(differences.backward)
    assert np.abs(found - differences.values).mean() < 0.3 * np.abs(differences.values).mean()


def test_large_frames_get_fewer_differences():
    frame = Atoms("C200", np.random.default_rng(0).normal(size=(200, 3)))
    differences = CentralDifferences.of([frame] * 10, [np.ones((200, 3))] * 10)
    assert 50_000 < sum(len(each.numbers) for each in differences.forward) <= 63_000
    steps = [
        a.positions - b.positions
        for a, b in zip(differences.forward, differences.backward, strict=True)
    ]
    assert differences.values == pytest.approx(-np.sum(steps, axis=(1, 2)))


def megabytes(regressor):
    return sum(array.nbytes for array in regressor.state().values()) / 1e6


def test_a_model_is_small_with_few_molecules_or_many_elements():
    structures, energies = dataset(1)
    assert megabytes(Kernel().fit(structures[:14], energies[:14])) < 0.4
    hydrides = [Atoms([1, number], [[0, 0, 0], [0, 0, 1.5]]) for number in range(2, 21)]
    assert megabytes(Kernel().fit(hydrides, np.arange(19.0) ** 2)) < 5


def test_a_few_hydrogens_stand_for_all_with_no_loss(monkeypatch):
    structures, energies = dataset(12)
    seen, new = slice(0, None, 2), slice(1, None, 2)
    exact = Kernel(steps=0).fit(structures[seen], energies[seen])
    monkeypatch.setattr("molscatter.models.atomwise.kernel.terms.RANK", 60)
    monkeypatch.setattr("molscatter.models.atomwise.kernel.terms.STRIP", 25)
    few = Kernel(steps=0).fit(structures[seen], energies[seen])
    assert len(few.weights_["module.landmarks.0.points"]) == 60
    errors = [np.abs(own.predict(structures[new]) - energies[new]).mean() for own in (exact, few)]
    assert errors[1] < 1.1 * errors[0], errors
    assert np.nanmean(np.abs(few.residuals_)) == pytest.approx(errors[1], rel=0.4)

    rare = [Atoms("H2", [[0, 0, 0], [0, 0, length]]) for length in np.linspace(0.6, 1.4, 5)]
    curve = [-90, -105, -95, -75, -55]
    few.fit([*structures[seen], *rare], [*energies[seen], *curve])
    assert few.predict(rare) == pytest.approx(curve, abs=0.45)  # random landmarks miss by 0.8
