"""One layer of a scattering transform on a periodic grid: wavelets, a modulus and an average.

A signal travels between layers as its spectrum. A filter is stored as the few frequencies that it
passes, each with its place on the coarser grid of the result, so filtering also subsamples.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from molscatter.scattering.cores import across_threads, thread_count
from molscatter.scattering.filters import Spectra
from molscatter.scattering.plans import LANES, Tables, Terms, fft_plan
from molscatter.scattering.reductions import has_numba

NEGLIGIBLE = 1e-6  # of a filter's peak; float32 loses as much in an FFT
MAX_ALONE = 8192  # points; torch is faster for a larger field that would leave seven lanes empty
WORTH_A_THREAD = 500_000  # points, or about a millisecond


class Fields(NamedTuple):
    """Real fields on one grid, and their averages."""

    spectra: Tensor
    """(blocks, points, lanes), with 1 or LANES lanes. It has no points if no layer follows."""
    group: int
    """The fields come in groups of this many, each filled up with zeros to whole blocks."""
    averages: Tensor
    """(fields, kept points), without that filling."""


class Filters:
    """Real filters from one periodic grid to another, whose sizes divide the first's.

    Args:
        spectra: (filters, *source grid).
        grid: The sizes of the result.
    """

    def __init__(self, spectra: Spectra, grid: Sequence[int]) -> None:
        self.count, self.source, self.grid = len(spectra), spectra.shape[1:], tuple(grid)
        flat = spectra.reshape(self.count, -1)
        passed = np.abs(flat) > NEGLIGIBLE * np.abs(flat).max(axis=1, keepdims=True)
        self._owners, self._sources = np.nonzero(passed)
        self._weights = flat[passed] / flat.shape[1]  # the inverse FFT divides by nothing
        self._tensors: dict[tuple[torch.device, torch.dtype], tuple[Tensor, Sequence[Tensor]]] = {}

    def __call__(self, spectra: Tensor) -> Tensor:
        """(blocks, source points, lanes) to spectra (filters, blocks, lanes, *grid)."""
        sources, weights = self._by_target(spectra)
        blocks, _, lanes = spectra.shape
        terms = spectra.mT.gather(2, sources.expand(blocks, lanes, -1))
        if len(weights) == 1:
            return (terms * weights[0]).view(self.count, blocks, lanes, *self.grid)
        first, *others = terms.chunk(len(weights), dim=2)
        total = first * weights[0]
        for term, weight in zip(others, weights[1:], strict=True):
            total.addcmul_(term, weight)
        return total.view(self.count, blocks, lanes, *self.grid)

    def convolve(self, spectra: Tensor) -> Tensor:
        """The same results in space."""
        return torch.fft.ifftn(self(spectra), dim=_last(self.grid), norm="forward")

    @cached_property
    def terms(self) -> Terms:
        """For the fused loop."""
        targets = self._targets(self._sources, sign=-1)
        return Terms(
            starts=np.searchsorted(self._owners, np.arange(self.count + 1)),
            weights=self._weights.astype(np.float32),
            sources=self._sources.astype(np.uint32),
            targets=targets.astype(np.uint32),
            placed=fft_plan(self.source).places[self._sources],
            placed_targets=fft_plan(self.grid).places[targets],
        )

    def _targets(self, sources: np.ndarray, sign: int) -> np.ndarray:
        frequencies = tuple(sign * each for each in np.unravel_index(sources, self.source))
        return np.ravel_multi_index(frequencies, self.grid, mode="wrap")

    def _by_target(self, like: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """Sources (aliases × points) and, for each alias, weights (filters, 1, 1, points)."""
        key = like.device, like.dtype
        if key not in self._tensors:
            used, which = np.unique(self._sources, return_inverse=True)
            targets = self._targets(used, sign=1)
            order = np.argsort(targets, kind="stable")
            aliases = np.empty_like(order)
            aliases[order] = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
            sources = np.zeros((aliases.max(initial=0) + 1, prod(self.grid)), np.int64)
            weights = np.zeros((self.count, *sources.shape))
            sources[aliases, targets] = used
            weights[self._owners, aliases[which], targets[which]] = self._weights
            with torch.inference_mode(False):  # a later call may need gradients
                self._tensors[key] = (
                    torch.from_numpy(sources.ravel()).to(like.device),
                    torch.from_numpy(weights).to(like)[:, :, None, None].unbind(1),
                )
        return self._tensors[key]


class Average:
    """A window, and the part of its result that is no padding.

    Args:
        window: One filter.
        kept: For each axis of its result, the points to keep.
    """

    def __init__(self, window: Filters, kept: Sequence[range]) -> None:
        self.window, self.kept = window, kept
        self.shape = tuple(len(each) for each in kept)

    def __call__(self, spectra: Tensor) -> Tensor:
        """(blocks, points, lanes) to (blocks, lanes, kept points)."""
        inside: tuple[Any, ...] = (..., *(slice(each.start, each.stop) for each in self.kept))
        return self.window.convolve(spectra).squeeze(0).real[inside].flatten(2)


class Layer:
    """The moduli of several wavelets' convolutions, on one grid, and their averages."""

    def __init__(self, wavelets: Filters, average: Average) -> None:
        self.wavelets, self.average = wavelets, average

    def __call__(self, fields: Fields, *, is_last: bool) -> Fields:
        """Each wavelet's fields in turn. The last layer of a path need not give their spectra."""
        spectra, group = fields.spectra, fields.group
        is_alone = self.wavelets.count * len(spectra) == 1 and prod(self.wavelets.grid) > MAX_ALONE
        if spectra.shape[2] == LANES:
            averages, moduli = _fused(spectra, self, is_last)
        elif fits_lanes(spectra) and not is_alone:
            # Too few fields came to fill the lanes, so the wavelets fill them.
            group = self.wavelets.count * len(spectra)
            products = packed(self.wavelets(spectra).reshape(group, -1))
            averages, moduli = _fused(products, self._after_wavelets, is_last)
        else:
            averages, moduli = self.in_torch(spectra, is_last)
        lanes = moduli.shape[3]
        filled, kept = -(-group // lanes) * lanes, averages.shape[3]
        if filled != group:
            averages = averages.view(-1, filled, kept)[:, :group]
        return Fields(
            spectra=moduli.flatten(0, 1), group=group, averages=averages.reshape(-1, kept)
        )

    def in_torch(self, spectra: Tensor, is_last: bool) -> tuple[Tensor, Tensor]:
        """Averages (wavelets, blocks, lanes, kept) and spectra (same two, points, lanes)."""
        fields = self.wavelets.convolve(spectra).abs()
        moduli = torch.fft.fftn(fields, dim=_last(self.wavelets.grid)).flatten(3).mT
        averages = self.average(moduli.flatten(0, 1)).unflatten(0, moduli.shape[:2])
        return averages, moduli[:, :, :0] if is_last else moduli

    @cached_property
    def tables(self) -> Tables:
        """For the fused loop."""
        window = self.average.window
        coarse = fft_plan(window.grid)
        kept = np.ravel_multi_index(np.ix_(*self.average.kept), window.grid).ravel()
        return Tables(
            wavelets=self.wavelets.terms,
            plan=fft_plan(self.wavelets.grid),
            window=window.terms,
            coarse=coarse,
            kept=coarse.places[kept],
            unplaced=kept.astype(np.uint32),
        )

    @cached_property
    def _after_wavelets(self) -> "Layer":
        grid = self.wavelets.grid
        return Layer(Filters(np.full((1, *grid), float(prod(grid))), grid), self.average)


def first_fields(signals: Tensor, average: Average) -> Fields:
    """Padded signals, (count, *grid), as the input of a first layer."""
    spectra = torch.fft.fftn(signals, dim=_last(signals.shape[1:])).flatten(1).unsqueeze(2)
    averages = average(spectra).flatten(0, 1)
    if fits_lanes(spectra) and len(spectra) > LANES // 2:
        spectra = packed(spectra.squeeze(2))
    return Fields(spectra=spectra, group=len(signals), averages=averages)


def fits_lanes(spectra: Tensor) -> bool:
    """Whether the fused loop can take these. Torch alone gives the same numbers."""
    return spectra.is_cpu and spectra.dtype == torch.complex64 and has_numba()


def packed(spectra: Tensor) -> Tensor:
    """(fields, points) as (blocks, points, LANES)."""
    count, points = spectra.shape
    if count % LANES:
        spectra = torch.cat([spectra, spectra.new_zeros(-count % LANES, points)])
    return spectra.reshape(-1, LANES, points).mT.contiguous()


def _fused(spectra: Tensor, layer: Layer, is_last: bool) -> tuple[Tensor, Tensor]:
    """`Layer.in_torch`, by the loops of `fused_layers`."""
    if spectra.requires_grad and torch.is_grad_enabled():
        return _Differentiable.apply(spectra, layer, is_last)
    from molscatter.scattering import fused_layers

    inputs, tables = spectra.numpy(force=True), layer.tables
    points, pairs = len(tables.plan.places), (layer.wavelets.count, len(inputs))
    averages = np.empty((*pairs, LANES, len(tables.kept)), np.float32)
    moduli = spectra.new_empty(*pairs, 0 if is_last else points, LANES)

    def run(share: np.ndarray) -> None:
        work = spectra.new_empty(2, points, LANES).numpy()  # torch aligns it for the registers
        fused_layers.forward(inputs, tables, share, work, averages, moduli.numpy())

    list(across_threads(run, _shares(layer, len(inputs)), spectra.device))
    return torch.from_numpy(averages), moduli


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spectra: Tensor, layer: Layer, is_last: bool) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(spectra)
        ctx.layer, ctx.is_last = layer, is_last
        return _fused(spectra, layer, is_last)

    @staticmethod
    def backward(ctx: Any, averages: Tensor, moduli: Tensor) -> tuple[Tensor, None, None]:
        from molscatter.scattering import fused_layers

        (spectra,), layer = ctx.saved_tensors, ctx.layer
        if torch.is_grad_enabled():  # for a second derivative
            outputs = layer.in_torch(spectra, ctx.is_last)
            (result,) = torch.autograd.grad(outputs, spectra, (averages, moduli), create_graph=True)
            return result, None, None
        inputs = spectra.detach().numpy()
        by_averages = averages.contiguous().numpy(force=True)
        by_moduli = moduli.contiguous().numpy(force=True)

        def run(share: np.ndarray) -> Tensor:
            work = spectra.new_empty(3, prod(layer.wavelets.grid), LANES).numpy()
            result = spectra.new_empty(share[1] - share[0], *spectra.shape[1:])
            fused_layers.backward(
                inputs, layer.tables, share, work, by_averages, by_moduli, result.numpy()
            )
            return result

        first, *others = across_threads(run, _shares(layer, len(spectra)), spectra.device)
        if len(spectra) == 1:
            return sum(others, start=first), None, None
        return torch.cat([first, *others]) if others else first, None, None


def _shares(layer: Layer, blocks: int) -> list[np.ndarray]:
    """For each thread, its first and last block and wavelet. One block is split by wavelets."""
    wavelets = layer.wavelets.count
    length = wavelets if blocks == 1 else blocks
    worth = wavelets * blocks * LANES * prod(layer.wavelets.grid) // WORTH_A_THREAD
    count = min(worth, length, thread_count()) if worth > 1 else 1
    bounds = pairwise(length * share // count for share in range(count + 1))
    if blocks == 1:
        return [np.array([0, 1, first, last]) for first, last in bounds]
    return [np.array([first, last, 0, wavelets]) for first, last in bounds]


def _last(grid: Sequence[int]) -> tuple[int, ...]:
    return tuple(range(-len(grid), 0))
