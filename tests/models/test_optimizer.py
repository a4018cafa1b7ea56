import copy
import io

import pytest
import torch

from molscatter.models.solvers.descent import Schedule
from molscatter.models.solvers.optimizer import SoapOptimizer


def problem():
    """A batch of matrices and a vector, in a valley that is narrow across the axes."""
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    inputs = torch.randn(64, 8, generator=generator) * torch.logspace(0, -2, 8) @ rotation
    targets = inputs @ torch.randn(2, 8, 3, generator=generator) + 0.5
    weights = [torch.zeros(2, 8, 3, requires_grad=True), torch.zeros(3, requires_grad=True)]
    return weights, lambda w: (inputs @ w[0] + w[1] - targets).square().mean()


def train(optimizer, weights, loss, steps, scheduler=None):
    def closure():
        optimizer.zero_grad()
        value = loss(weights)
        value.backward()
        return value

    for _ in range(steps):
        value = optimizer.step(closure)
        if scheduler:
            scheduler.step()
    return value.item()


def test_it_beats_adam_in_a_narrow_valley():
    def final_loss(kind):
        weights, loss = problem()
        optimizer = kind(weights, lr=0.2, weight_decay=0)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=600)
        return train(optimizer, weights, loss, 600, scheduler)

    assert final_loss(SoapOptimizer) < 0.1 * final_loss(torch.optim.Adam)


@pytest.mark.parametrize("stop", [1, 20, 27])
def test_a_saved_state_resumes_exactly(stop):
    weights, loss = problem()
    optimizer = SoapOptimizer(weights, lr=0.02)
    train(optimizer, weights, loss, stop)
    file, resumed = io.BytesIO(), copy.deepcopy(weights)
    torch.save(optimizer.state_dict(), file)
    train(optimizer, weights, loss, 30)

    file.seek(0)
    optimizer = SoapOptimizer(resumed)
    optimizer.load_state_dict(torch.load(file, weights_only=True))
    train(optimizer, resumed, loss, 30)
    assert all(map(torch.equal, weights, resumed))


def test_groups_have_their_own_rates_and_idle_parameters_stay():
    weights, loss = problem()
    idle = torch.ones(2, 2, requires_grad=True)
    groups = [{"params": [weights[0], idle]}, {"params": [weights[1]], "lr": 0.0}]
    train(SoapOptimizer(groups), weights, loss, 3)
    assert weights[0].any() and not weights[1].any() and (idle == 1).all()


@pytest.mark.parametrize("setting", [{"lr": -1}, {"betas": (1, 0)}, {"precondition_frequency": 0}])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SoapOptimizer(problem()[0], **setting)


def test_a_schedule_rises_holds_and_falls():
    schedule = Schedule(steps=8, rate=4.0, warmup=2, cooldown=0.5)
    assert [schedule(step) for step in range(8)] == [2, 4, 4, 4, 4, 3, 2, 1]
