"""Adam in the eigenbasis of each weight matrix's gradients (SOAP; Vyas et al. 2024).

Energies must be fitted to four digits, where plain Adam crawls along narrow valleys.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

REFRESH = 20  # steps between updates of the bases


class SoapOptimizer:
    def __init__(self, parameters: Iterable[Tensor], momentum: float = 0.95, memory: float = 0.99):
        self.momentum, self.memory, self.steps = momentum, memory, 0
        self.tracks = [_Track(parameter) for parameter in parameters]

    @torch.no_grad()
    def step(self, rate: float, decay: float) -> None:
        """Take a step and clear the gradients. Leading axes of a weight count as a batch."""
        self.steps += 1
        debias = (1 - self.memory**self.steps) ** 0.5 / (1 - self.momentum**self.steps)
        for track in self.tracks:
            weight, gradient = track.weight, track.weight.grad
            if gradient is None:
                continue
            if track.moments:
                if self.steps % 4 == 1:
                    track.moments[0].lerp_(gradient @ gradient.mT, 0.05)
                    track.moments[1].lerp_(gradient.mT @ gradient, 0.05)
                if self.steps % REFRESH == 1:
                    track.refresh()
                weight.mul_(1 - rate * decay)
            rotated = track.into(gradient)
            track.mean.lerp_(rotated, 1 - self.momentum)
            track.square.lerp_(rotated.square(), 1 - self.memory)
            change = track.mean / (track.square + 1e-16).sqrt_()
            # Just after a change of basis, the two moments can disagree wildly.
            change.clamp_(-1 / debias, 1 / debias)
            # Dividing by a higher power of the second moment brings it nearer to Newton's method.
            size = change.norm()
            change *= (track.square / (track.square.mean() + 1e-30) + 1e-4) ** -0.2
            change *= size / (change.norm() + 1e-20)
            weight.sub_(track.out_of(change), alpha=rate * debias)
            weight.grad = None


class _Track:
    """One weight's running moments. A vector has no basis, and gets plain Adam."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        self.mean, self.square = torch.zeros_like(weight), torch.zeros_like(weight)
        sides = weight.shape[-2:] if weight.ndim > 1 else ()
        self.moments = [weight.new_zeros(*weight.shape[:-2], side, side) for side in sides]
        self.bases: list[Tensor] = []

    def into(self, matrix: Tensor) -> Tensor:
        return self.bases[0].mT @ matrix @ self.bases[1] if self.bases else matrix

    def out_of(self, matrix: Tensor) -> Tensor:
        return self.bases[0] @ matrix @ self.bases[1].mT if self.bases else matrix

    def refresh(self) -> None:
        """One step of subspace iteration, so that each direction keeps its second moment."""
        mean = self.out_of(self.mean)
        if self.bases:
            self.bases = [
                torch.linalg.qr(m @ b)[0] for m, b in zip(self.moments, self.bases, strict=True)
            ]
        else:
            self.bases = [torch.linalg.eigh(m.double())[1].flip(-1).to(m) for m in self.moments]
        self.mean = self.into(mean)
