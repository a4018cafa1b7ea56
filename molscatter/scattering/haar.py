"""Scattering of signals whose geometry is unknown, by sums and differences of learned pairs."""

from collections.abc import Iterator
from itertools import combinations
from math import ceil, sqrt
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.scattering.cascade import Cascade
from molscatter.scattering.estimator import Transformer, as_signals
from molscatter.scattering.network import whole_number
from molscatter.scattering.pairing import pair_up
from molscatter.scattering.reductions import manhattan
from molscatter.scattering.signals import map_signals

VALUES_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 26}
MAX_NODES = 16_384  # the distances between all nodes then fill 2 GB


class HaarPath(NamedTuple):
    """The label of a path."""

    order: int
    j: tuple[int, ...]
    """The layers, from 0, at which it takes the absolute difference. At the others it sums."""


class HaarScattering(Transformer):
    """Orthogonal Haar scattering, which learns its geometry (Chen, Cheng and Mallat 2014).

    Each layer pairs the nodes and replaces each pair (a, b) by (a + b) / √2 and |a − b| / √2.
    After J layers, a coefficient describes a group of 2^J nodes. `fit` pairs the nodes that differ
    least over unlabelled examples, in the L¹ norm, so the order of the nodes does not matter.
    Several trees of pairs are learned, each from its own random examples.

    Signals (..., nodes) give (..., paths, trees, groups), with ⌈nodes / 2^J⌉ groups. They are
    divided by √trees, so the transform contracts, and with `max_order=J` it keeps the norm. It is
    a scikit-learn transformer and, once fitted, a differentiable torch module.

    Args:
        J: The number of layers.
        nodes: The number of values in a signal, such as an image's pixels.
        max_order: The most differences along a path.
        channels: If several values share each node, such as a pixel's colours, their number. The
            signals and the coefficients then have a last axis of that size.
        trees: The number of trees.
        examples: How many signals each tree draws, with replacement.
        random_state: The seed of those draws, or None.

    Attributes:
        paths: The `HaarPath` of each row of coefficients.
        groups_: (trees, groups, 2^J): each group's nodes, in an order that puts every layer's
            pairs side by side. The number `nodes` stands for a zero that fills a group up. It is
            saved and restored with the module's `state_dict`.
    """

    groups_: Tensor

    def __init__(
        self,
        J: int,
        nodes: int,
        max_order: int = 2,
        *,
        channels: int = 1,
        trees: int = 10,
        examples: int = 500,
        random_state: int | None = 0,
    ) -> None:
        super().__init__()
        self.J, self.nodes, self.max_order, self.channels = J, nodes, max_order, channels
        self.trees, self.examples, self.random_state = trees, examples, random_state
        for name in ("J", "nodes", "channels", "trees", "examples"):
            whole_number(name, getattr(self, name), least=1)
        whole_number("max_order", max_order, least=0)
        if nodes > MAX_NODES:
            raise MolscatterError(f"at most {MAX_NODES} nodes can be paired, not {nodes}")
        most_layers = (int(nodes) - 1).bit_length()
        if most_layers < J:
            raise MolscatterError(f"{nodes} nodes allow J up to {most_layers}, not {J}")
        self.paths = [
            HaarPath(order=order, j=layers)
            for order in range(min(max_order, J) + 1)
            for layers in combinations(range(J), order)
        ]
        self.register_buffer("groups_", torch.full((trees, ceil(nodes / 2**J), 2**J), -1))

    @property
    def signal_shape(self) -> tuple[int, ...]:
        """The shape of one signal."""
        return (self.nodes,) if self.channels == 1 else (self.nodes, self.channels)

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn the trees.

        Args:
            X: Signals, as (samples, *signal_shape) or flattened to one row each.
            y: Ignored.
        """
        signals = as_signals(X, self.signal_shape)
        if not len(signals):
            raise MolscatterError("pairs cannot be learned from no signals")
        random = np.random.default_rng(self.random_state)
        trees = []
        for _ in range(self.trees):
            drawn = random.integers(len(signals), size=min(self.examples, len(signals)))
            trees.append(_learned_groups(torch.from_numpy(signals[drawn]), layers=self.J))
        self.groups_ = torch.stack(trees).to(self.groups_.device)
        return self

    def forward(self, signals: Any) -> Any:
        """Signals (..., nodes) to (..., paths, trees, groups), a tensor or an array as they are."""
        if not self.__sklearn_is_fitted__():
            raise MolscatterError("HaarScattering has no pairs yet; call `fit` first")
        found = map_signals(
            self._scatter,
            signals,
            shape=self.signal_shape,
            result=(len(self.paths), *self.groups_.shape[:2], *self.signal_shape[1:]),
            points_at_once={kind: count // self.trees for kind, count in VALUES_AT_ONCE.items()},
        )
        return found if isinstance(signals, Tensor) else found.numpy()

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.groups_[0, 0, 0] >= 0)

    def _scatter(self, signals: Tensor) -> Tensor:
        by_node = _with_zero_node(signals.movedim(0, -1)) / sqrt(2**self.J * self.trees)
        # (nodes of a group, trees, groups, channels, signals), so that a layer adds long rows.
        grouped = by_node[self.groups_.to(signals.device).permute(2, 0, 1)]
        cascade = Cascade(
            propagate=_differences,
            average=lambda values: values.sum(dim=0),
            max_order=self.max_order,
        )
        found = cascade(grouped)
        return torch.stack([found[path.j] for path in self.paths]).movedim(-1, 0)


def _differences(values: Tensor, path: tuple[int, ...]) -> Iterator[tuple[int, Tensor]]:
    """For each later layer, its absolute differences of the sums that the layers before it take."""
    layer = path[-1] + 1 if path else 0
    while len(values) > 1:
        first, second = values.unflatten(0, (-1, 2)).unbind(1)
        yield layer, (first - second).abs()
        values = first + second
        layer += 1


def _learned_groups(signals: Tensor, layers: int) -> Tensor:
    """One tree, (groups, 2^layers), from signals (count, nodes, ...)."""
    values = signals.transpose(0, 1).flatten(1).float()
    zero_node = len(values)
    groups = torch.arange(len(values))[:, None]
    for _ in range(layers):
        if len(values) % 2:
            values = _with_zero_node(values)
            groups = torch.cat([groups, torch.full_like(groups[:1], zero_node)])
        first, second = torch.from_numpy(pair_up(manhattan(values, values).numpy())).T
        a, b = values[first], values[second]
        values = torch.cat([a + b, (a - b).abs()], dim=1)
        groups = torch.cat([groups[first], groups[second]], dim=1)
    return groups


def _with_zero_node(values: Tensor) -> Tensor:
    return torch.cat([values, torch.zeros_like(values[:1])])
