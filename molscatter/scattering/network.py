"""What `Scattering1D` and `Scattering2D` share: a tree of layers, built from their filter banks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError, unknown
from molscatter.scattering.cascade import Cascade
from molscatter.scattering.cores import across_threads, keep_freed_memory, thread_count
from molscatter.scattering.estimator import Transformer
from molscatter.scattering.filters import Spectra, cropped
from molscatter.scattering.layers import Average, Fields, Filters, Layer, first_fields
from molscatter.scattering.padding import PaddedAxis, Padding, pad
from molscatter.scattering.plans import LANES
from molscatter.scattering.precision import full_precision
from molscatter.scattering.signals import flat_signals

POINTS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 22}
MAX_POINTS_IN_LANES = 1 << 20  # a signal with more goes through alone, to bound the memory
MAX_PATHS = 1_000_000


class Band(NamedTuple):
    """Wavelets whose moduli share a grid and go on to the same wavelets."""

    bank: int
    """Which filter bank they belong to."""
    j: int
    members: tuple[int, ...]
    """Their numbers in the bank."""
    step: int
    """The grid's spacing, in samples."""


type Bands = tuple[Band, ...]


class Design[Path](ABC):
    """A transform's filters and grids. It is immutable, and equal ones share their tables."""

    max_order: int
    padding: Padding
    tight: bool

    @property
    @abstractmethod
    def axes(self) -> tuple[PaddedAxis, ...]:
        """The grid on which signals are filtered."""

    @abstractmethod
    def bands_after(self, path: Bands) -> Sequence[Band]:
        """The bands that continue a path."""

    @abstractmethod
    def wavelets(self, band: Band) -> Spectra:
        """(members, *padded sizes)."""

    @abstractmethod
    def window(self) -> Spectra:
        """The averaging filter, (*padded sizes)."""

    @abstractmethod
    def output_step(self, step: int) -> int:
        """The spacing of the averages of a field that has this spacing."""

    @abstractmethod
    def kept(self, axis: PaddedAxis, step: int) -> range:
        """The points of an output with this spacing that are no padding."""

    @abstractmethod
    def label(self, bands: Bands, members: tuple[int, ...]) -> Path:
        """The path through one member of each band."""


class Network[Path]:
    """A design's paths and layers. A layer is built when a signal first reaches it."""

    def __init__(self, design: Design[Path]) -> None:
        self.design, self.axes = design, design.axes
        self.shape = tuple(axis.size for axis in self.axes)
        self._children: dict[Bands, Sequence[Band]] = {}
        self._layers: dict[tuple[int, Band], Layer] = {}
        self._averages: dict[int, Average] = {}
        rows: list[tuple[Bands, tuple[int, ...]]] = []
        for bands in self._walk(()):
            if len(rows) + prod(len(band.members) for band in bands) > MAX_PATHS:
                raise MolscatterError(f"that makes over {MAX_PATHS} paths; lower max_order")
            # The latest wavelet changes slowest, as in a layer's result.
            choices = product(*(band.members for band in reversed(bands)))
            rows += [(bands, members[::-1]) for members in choices]
        self.order = sorted(range(len(rows)), key=lambda row: (len(rows[row][1]), rows[row][1]))
        self.paths = [design.label(bands=rows[row][0], members=rows[row][1]) for row in self.order]
        self._rows = np.array(self.order)

    def stacked(self, signals: Tensor) -> Tensor:
        """(count, *shape) to (count, paths, *positions), if all paths have the same positions."""
        positions = self._average(step=1).shape
        if not len(signals):
            return signals.new_zeros(0, len(self.paths), *positions)
        rows = torch.tensor(self._rows, device=signals.device)

        def scatter(part: Tensor) -> Tensor:
            return torch.cat(self._scatter(part)).transpose(0, 1).index_select(1, rows)

        parts = list(across_threads(scatter, self._parts(signals), signals.device))
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).unflatten(2, positions)

    def separate(self, signals: Tensor) -> list[Tensor]:
        """(count, *shape) to (count, positions) for each path."""
        parts = across_threads(self._scatter, self._parts(signals), signals.device)
        rows = [row for band in zip(*parts, strict=True) for row in torch.cat(band, dim=1)]
        return [rows[row] for row in self.order]

    def _parts(self, signals: Tensor) -> Sequence[Tensor]:
        points = prod(axis.padded for axis in self.axes)
        if points > MAX_POINTS_IN_LANES:
            return signals.split(1)
        blocks = POINTS_AT_ONCE.get(signals.device.type, 1) // (points * LANES)
        if signals.is_cpu and not signals.requires_grad and len(signals) > LANES:
            # Threads share whole parts best. A backward pass can only share each layer.
            blocks = min(blocks, -(-len(signals) // (LANES * thread_count())))
        return signals.split(max(blocks, 1) * LANES)

    @full_precision()
    def _scatter(self, signals: Tensor) -> list[Tensor]:
        """For each sequence of bands, (paths, count, positions)."""

        def propagate(fields: Fields, path: Bands) -> Iterator[tuple[Band, Fields]]:
            for band in self._children[path]:
                layer = self._layer(step=path[-1].step if path else 1, band=band)
                yield band, layer(fields, is_last=not self._children[(*path, band)])

        keep_freed_memory()
        count = len(signals)
        cascade = Cascade(
            propagate=propagate,
            average=lambda fields: fields.averages.view(-1, count, fields.averages.shape[1]),
            max_order=self.design.max_order,
        )
        padded = pad(signals, self.axes, self.design.padding)
        return list(cascade(first_fields(padded, self._average(step=1))).values())

    def _walk(self, path: Bands) -> Iterator[Bands]:
        """In the cascade's order."""
        is_complete = len(path) == self.design.max_order
        self._children[path] = () if is_complete else self.design.bands_after(path)
        yield path
        for band in self._children[path]:
            yield from self._walk((*path, band))

    def _layer(self, step: int, band: Band) -> Layer:
        if (step, band) not in self._layers:
            spectra = cropped(self.design.wavelets(band), self._grid(step))
            wavelets = Filters(spectra, self._grid(band.step))
            self._layers[step, band] = Layer(wavelets, self._average(band.step))
        return self._layers[step, band]

    def _average(self, step: int) -> Average:
        if step not in self._averages:
            spacing = self.design.output_step(step)
            window = cropped(self.design.window(), self._grid(step))[None]
            if self.design.tight:  # each value stands for this many samples
                window = window * sqrt(spacing ** len(self.axes))
            kept = [self.design.kept(axis, spacing) for axis in self.axes]
            self._averages[step] = Average(Filters(window, self._grid(spacing)), kept)
        return self._averages[step]

    def _grid(self, step: int) -> tuple[int, ...]:
        return tuple(axis.padded // step for axis in self.axes)


_network = lru_cache(16)(Network)


class WaveletScattering[Path](Transformer):
    """The methods that `Scattering1D` and `Scattering2D` share."""

    out_type: str
    backend: str

    @property
    def paths(self) -> list[Path]:
        """The label of each path, in the order of the result."""
        return list(self._checked_network().paths)

    def forward(self, signals: Tensor | NDArray[Any]) -> Any:
        """The coefficients of signals (..., *shape), in the form that `out_type` names.

        It computes on the input's device, in float64 if that is the input's type and otherwise in
        float32. A NumPy array gives NumPy arrays.
        """
        network = self._checked_network()
        flat, batch = flat_signals(signals, network.shape)

        def shaped(values: Tensor) -> Any:
            values = values.reshape(*batch, *values.shape[1:])
            return values if isinstance(signals, Tensor) else values.numpy()

        if self.out_type == "array":
            return shaped(network.stacked(flat))
        rows = zip(network.paths, self._separate(network, flat), strict=True)
        if self.out_type == "dict":
            return {path.n: shaped(values) for path, values in rows}
        return [{"coef": shaped(values), **path._asdict()} for path, values in rows]

    def scattering(self, signals: Tensor | NDArray[Any]) -> Any:
        """Kymatio's name for calling the module."""
        return self(signals)

    def moments(self, signals: Tensor | NDArray[Any]) -> Any:
        """Each path's mean over its positions, (..., paths): the description of a texture."""
        network = self._checked_network()
        flat, batch = flat_signals(signals, network.shape)
        means = self._means(network, flat).reshape(*batch, len(network.paths))
        return means if isinstance(signals, Tensor) else means.numpy()

    def _means(self, network: Network[Path], signals: Tensor) -> Tensor:
        return network.stacked(signals).flatten(2).mean(dim=2)

    def _separate(self, network: Network[Path], signals: Tensor) -> Sequence[Tensor]:
        return network.stacked(signals).unbind(1)

    def _features(self, signals: Tensor) -> Tensor:
        return self._checked_network().stacked(signals)

    def _design(self) -> Design[Path]:
        raise NotImplementedError

    def _checked_network(self) -> Network[Any]:
        """Of the current attributes, which Kymatio's users change between calls."""
        if self.out_type not in ("array", "list", "dict"):
            raise unknown("out_type", str(self.out_type), ("array", "list", "dict"))
        if self.backend not in ("torch", "numpy"):
            raise unknown("backend", str(self.backend), ("torch", "numpy"))
        return _network(self._design())


def whole_number(name: str, value: Any, least: int) -> int:
    """The value of an argument that must be an integer."""
    if not isinstance(value, int | np.integer) or value < least:
        raise MolscatterError(f"{name} must be an integer of at least {least}, not {value!r}")
    return int(value)
