"""Density channels: where a molecule's Gaussians sit, and what each weighs in each channel."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import unknown
from molscatter.molecules.geometry import close_pairs
from molscatter.molecules.shells import electron_counts, period

CHANNELS = ("nuclear", "valence", "core", "bond")

# A bond's weight falls smoothly to zero over this range of lengths, in Å, so that a shorter bond
# weighs more and forces stay continuous.
_BOND_LENGTHS = (0.9, 1.75)
# Å. Hydrogen's bonds are this much shorter, and those past the second row this much longer.
_ROW_SHIFT = 0.35

_SHELLS = {"core": (1, 0), "valence": (0, 1), "nuclear": (1, 1)}
SHELL_CHANNELS = tuple(_SHELLS)
_CORE_WIDTH = 0.13  # Å
_VALENCE_WIDTH = 0.25  # Å, for hydrogen


def check_channels(channels: Sequence[str], known: Sequence[str]) -> None:
    """Refuse a name that is not among the known ones."""
    for channel in channels:
        if channel not in known:
            raise unknown("channel", channel, known)


def bond_sources(numbers: NDArray[np.int64], positions: Tensor) -> tuple[Tensor, Tensor]:
    """The midpoints of bonds, (bonds, 3) in Å, and their weights."""
    shortest, longest = _BOND_LENGTHS
    shifts = _ROW_SHIFT * (period(numbers).clip(max=4) - 2)
    pairs = close_pairs(positions.detach().numpy(), max(longest + 2 * shifts.max(), 0))
    first, second = positions[pairs[:, 0]], positions[pairs[:, 1]]
    lengths = (first - second).norm(dim=1) - torch.from_numpy(shifts[pairs].sum(axis=1))
    closeness = ((longest - lengths) / (longest - shortest)).clamp(0, 1)
    weights = 6 * torch.sin(closeness * (torch.pi / 2)).square()
    return ((first + second) / 2)[closeness > 0], weights[closeness > 0]


def shell_gaussians(numbers: NDArray[np.int64], channels: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Each atom's core and valence as Gaussians: weights (channels, 2, atoms), widths (2, atoms).

    The valence's width is in proportion to its radius by Slater's rules, which sets apart elements
    that have the same count of valence electrons.
    """
    counts = electron_counts(numbers)
    core, valence = counts["core"], counts["valence"]
    effective_charge = numbers - 0.35 * (valence - 1) - core + 0.15 * core.clip(max=8)
    valence_widths = _VALENCE_WIDTH * period(numbers).clip(max=4) ** 2 / effective_charge
    widths = [np.full(len(numbers), _CORE_WIDTH), valence_widths]
    shares = np.array([_SHELLS[channel] for channel in channels], float)
    weights = shares[..., None] * np.array([core, valence])
    return torch.from_numpy(weights), torch.from_numpy(np.clip(widths, _CORE_WIDTH, None))
