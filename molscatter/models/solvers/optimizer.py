"""SOAP: Adam in the eigenbasis of each weight matrix's gradients (Vyas et al. 2024).

Energies must be fitted to four digits, where plain Adam crawls along narrow valleys.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

COVARIANCE_INTERVAL = 4  # steps between updates of the gradient's covariances, to save time
COVARIANCE_WEIGHT = 0.05  # of the newest gradient: the paper's β₂ of 0.95
EXTRA_POWER = 0.2  # of the second moment, beyond Adam's 1/2; a step towards Newton's method, at 1


class SoapOptimizer(Optimizer):
    """Each matrix's moments are kept in the eigenvectors of GGᵀ and GᵀG, for its gradient G.

    The leading axes of a weight count as a batch of matrices. A vector has no basis, and no weight
    decay. Unlike in the paper, each update is clipped, and tilted towards the directions of least
    second moment at an unchanged norm.

    Args:
        params: The parameters, or groups of them.
        lr: The learning rate.
        betas: How much of the first and second moments each step keeps.
        weight_decay: Decoupled, as in AdamW.
        precondition_frequency: The steps between updates of the eigenvectors.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 3e-3,
        betas: tuple[float, float] = (0.95, 0.99),
        weight_decay: float = 0.01,
        precondition_frequency: int = 20,
    ) -> None:
        if lr < 0 or weight_decay < 0:
            raise ValueError("lr and weight_decay must not be negative")
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be at least 0 and below 1, not {betas}")
        if precondition_frequency < 1:
            raise ValueError("precondition_frequency must be at least 1")
        defaults = {
            "lr": lr,
            "betas": betas,
            "weight_decay": weight_decay,
            "precondition_frequency": precondition_frequency,
        }
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns the closure's loss, if given one."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group)
        return loss

    def tensors(self) -> dict[str, Tensor]:
        """Its state by name, which needs no pickle to be saved."""
        found: dict[str, Tensor] = {}
        for place, weight in enumerate(self.param_groups[0]["params"]):
            for name, value in self.state[weight].items():
                parts = value if isinstance(value, list) else [torch.as_tensor(value)]
                found |= {f"optimizer.{place}.{name}.{k}": part for k, part in enumerate(parts)}
        return found

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """The inverse of `tensors`."""
        for place, weight in enumerate(self.param_groups[0]["params"]):
            if f"optimizer.{place}.step.0" not in tensors:
                continue
            state = self.state[weight]
            for name, initial in _initial_state(weight).items():
                keys = [f"optimizer.{place}.{name}.{k}" for k in range(2)]
                parts = [tensors[key].to(weight.device) for key in keys if key in tensors]
                state[name] = parts if isinstance(initial, list) else parts[0]
            state["step"] = int(state["step"])

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if not state:
            state.update(_initial_state(weight))
        if weight.ndim > 1:
            if state["step"] % COVARIANCE_INTERVAL == 0:
                state["covariances"][0].lerp_(gradient @ gradient.mT, COVARIANCE_WEIGHT)
                state["covariances"][1].lerp_(gradient.mT @ gradient, COVARIANCE_WEIGHT)
            if state["step"] % group["precondition_frequency"] == 0:
                _update_bases(state)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
        state["step"] += 1

        beta1, beta2 = group["betas"]
        rotated = _project(gradient, state["bases"])
        first = state["exp_avg"].lerp_(rotated, 1 - beta1)
        second = state["exp_avg_sq"].lerp_(rotated.square(), 1 - beta2)
        bias_correction = (1 - beta2 ** state["step"]) ** 0.5 / (1 - beta1 ** state["step"])
        update = (second + 1e-16).rsqrt_().mul_(first)
        # Just after a change of basis, the two moments can disagree wildly.
        update.clamp_(-1 / bias_correction, 1 / bias_correction)
        norm = torch.linalg.vector_norm(update)
        # As exp(log), since torch's fractional power is several times slower.
        update *= (second + (1e-4 * second.mean() + 1e-34)).log_().mul_(-EXTRA_POWER).exp_()
        update *= norm / (torch.linalg.vector_norm(update) + 1e-20)
        weight.sub_(_project_back(update, state["bases"]), alpha=group["lr"] * bias_correction)


def _initial_state(weight: Tensor) -> dict[str, Any]:
    sides = weight.shape[-2:] if weight.ndim > 1 else ()
    return {
        "step": 0,
        "exp_avg": torch.zeros_like(weight),
        "exp_avg_sq": torch.zeros_like(weight),
        "covariances": [weight.new_zeros(*weight.shape[:-2], side, side) for side in sides],
        "bases": [],
    }


def _update_bases(state: dict[str, Any]) -> None:
    """One step of subspace iteration, so that each direction keeps its second moment."""
    first_moment = _project_back(state["exp_avg"], state["bases"])
    if state["bases"]:
        pairs = zip(state["covariances"], state["bases"], strict=True)
        bases = [torch.linalg.qr(covariance @ basis).Q for covariance, basis in pairs]
    else:
        bases = [
            torch.linalg.eigh(covariance.double()).eigenvectors.flip(-1).to(covariance)
            for covariance in state["covariances"]
        ]
    state["bases"] = bases
    state["exp_avg"] = _project(first_moment, bases)


def _project(matrix: Tensor, bases: list[Tensor]) -> Tensor:
    return bases[0].mT @ matrix @ bases[1] if bases else matrix


def _project_back(matrix: Tensor, bases: list[Tensor]) -> Tensor:
    return bases[0] @ matrix @ bases[1].mT if bases else matrix
