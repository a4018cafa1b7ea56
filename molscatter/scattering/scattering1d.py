"""Scattering of sounds and other series, with Kymatio's arguments and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import floor, log2, nan, pi, sqrt
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.scattering.filters import (
    SIGNAL_BANDWIDTH,
    Spectra,
    signal_bands,
    signal_wavelet,
    signal_window,
    tightened,
)
from molscatter.scattering.network import (
    Band,
    Bands,
    Design,
    Network,
    WaveletScattering,
    whole_number,
)
from molscatter.scattering.padding import PaddedAxis, Padding, checked_padding

# A modulus is sampled at least this many times its wavelet's bandwidth. The aliasing that reaches
# an average falls as the 2.5th power of that rate, and the next wavelets need the higher one.
LAST_RATE, INNER_RATE = 20, 32
REACH = 4.2  # standard deviations, beyond which a Gaussian has 1e-5 of its sum


class SignalPath(NamedTuple):
    """The label of a path. Each tuple has one entry for each of its wavelets."""

    order: int
    j: tuple[int, ...]
    """A wavelet passes nothing above 2^−(j + 1) cycles per sample."""
    n: tuple[int, ...]
    """The wavelets' numbers in their banks, from the highest frequency down."""
    xi: tuple[float, ...]
    """Their frequencies, in cycles per sample."""
    sigma: tuple[float, ...]
    """Their bandwidths, as standard deviations in cycles per sample."""


class Scattering1D(WaveletScattering[SignalPath]):
    """The scattering transform of sounds and other series (Andén and Mallat 2014).

    A path's coefficients are |...|x ∗ ψ₁| ... ∗ ψₘ| ∗ φ, at every T-th sample. Signals
    (..., length) give (..., paths, about length / T). The frequencies fall along a path.
    It is a differentiable torch module and a scikit-learn transformer.

    Args:
        J: The longest wavelets last about 2^J samples.
        shape: A signal's length.
        Q: The number of wavelets to an octave, at order 1 or for each order. The others have 1.
        T: How many samples the coefficients average over, by default 2^J. Their spacing is the
            power of two at or below it. With 0 the moduli are not averaged, and differ in length.
        max_order: The length of the longest paths.
        average: False is Kymatio's older way to say `T=0`.
        oversampling: Samples every field and the result 2^oversampling times more finely.
        out_type: `"array"`; `"list"`, of each path's label with its `"coef"`; or `"dict"`, by `n`.
        backend: `"torch"` or `"numpy"`, for Kymatio's callers. The input's type decides.
        padding: `"reflect"`, `"symmetric"`, `"zero"` or `"periodic"`. By default the first, or the
            last if `tight`.
        tight: Whether to keep the norm: the filters form a tight frame, any wavelet may follow any
            other, and only the averages are subsampled.
    """

    def __init__(
        self,
        J: int,
        shape: int | Sequence[int],
        Q: int | Sequence[int] = 1,
        T: float | None = None,
        max_order: int = 2,
        average: bool | None = None,
        oversampling: int = 0,
        out_type: Literal["array", "list", "dict"] = "array",
        backend: str = "torch",
        *,
        padding: Padding | None = None,
        tight: bool = False,
    ) -> None:
        super().__init__()
        self.J, self.shape, self.Q, self.T, self.max_order = J, shape, Q, T, max_order
        self.average, self.oversampling, self.out_type = average, oversampling, out_type
        self.backend, self.padding, self.tight = backend, padding, tight
        self._checked_network()

    def meta(self) -> dict[str, Any]:
        """`paths` as Kymatio's table: `order`, `key`, and `xi`, `sigma`, `j` and `n`.

        The last four are (paths, max_order), with NaN past the end of a path.
        """
        paths = self.paths
        table: dict[str, Any] = {"order": np.array([path.order for path in paths])}
        for name in ("xi", "sigma", "j", "n"):
            rows = [getattr(path, name) + (nan,) * (self.max_order - path.order) for path in paths]
            table[name] = np.array(rows)
        return table | {"key": [path.n for path in paths]}

    def output_size(self, detail: bool = False) -> int | list[int]:
        """The number of paths, or with `detail` that of each order."""
        counts = np.bincount([path.order for path in self.paths], minlength=self.max_order + 1)
        return counts.tolist() if detail else int(counts.sum())

    @property
    def _is_averaged(self) -> bool:
        return self.T != 0 and (self.average is None or bool(self.average))

    def _separate(self, network: Network[SignalPath], signals: Tensor) -> Sequence[Tensor]:
        if self._is_averaged:
            return super()._separate(network, signals)
        if not len(signals):
            return [row[:0] for row in network.separate(signals.new_zeros(1, *network.shape))]
        return network.separate(signals)

    def _means(self, network: Network[SignalPath], signals: Tensor) -> Tensor:
        if self._is_averaged:
            return super()._means(network, signals)
        return torch.stack([row.mean(dim=1) for row in self._separate(network, signals)], dim=1)

    def _features(self, signals: Tensor) -> Tensor:
        if self._is_averaged:
            return super()._features(signals)
        return torch.cat(list(self._separate(self._checked_network(), signals)), dim=1)

    def forward(self, signals: Tensor | np.ndarray) -> Any:
        """The coefficients of signals (..., length), in the form that `out_type` names."""
        if self.out_type == "array" and not self._is_averaged:
            raise MolscatterError("moduli that are not averaged need out_type 'list' or 'dict'")
        return super().forward(signals)

    def _design(self) -> "_SignalDesign":
        if np.size(self.shape) != 1:
            raise MolscatterError(f"shape must be one length, not {self.shape!r}")
        size = whole_number("shape", np.ravel(self.shape).tolist()[0], least=2)
        J = whole_number("J", self.J, least=0)
        if (3 * size - 2).bit_length() <= J:
            raise MolscatterError(f"2^J is far longer than {size} samples; lower J from {J}")
        if self.T and not 1 <= self.T <= size:
            raise MolscatterError(f"T must be 0, or from 1 to the length {size}, not {self.T}")
        if self.T is not None and self.average is not None and bool(self.T) != self.average:
            raise MolscatterError(f"average={self.average} contradicts T={self.T}")
        if self.tight and not self._is_averaged:
            raise MolscatterError("only averaged coefficients can keep the norm; set T above 0")
        return _SignalDesign(
            J=J,
            size=size,
            Q=(*(whole_number("Q", Q, least=1) for Q in np.ravel(self.Q).tolist()), 1),
            T=self.T or 2**J,
            is_averaged=self._is_averaged,
            max_order=whole_number("max_order", self.max_order, least=0),
            oversampling=whole_number("oversampling", self.oversampling, least=0),
            padding=checked_padding(self.padding, tight=self.tight),
            tight=bool(self.tight),
        )


@dataclass(frozen=True)
class _SignalDesign(Design[SignalPath]):
    J: int
    size: int
    Q: tuple[int, ...]
    """For each bank. The last serves all later orders."""
    T: float
    is_averaged: bool
    max_order: int
    oversampling: int
    padding: Padding
    tight: bool

    @cached_property
    def axes(self) -> tuple[PaddedAxis]:
        coarsest = 2 ** (floor(log2(self.T)) if self.is_averaged else self.J + 2)
        if self.padding == "periodic" and self.size % coarsest == 0:
            return (PaddedAxis(size=self.size, padded=self.size, start=0),)
        # Kymatio pads to a power of two. Where the filters reach less far, less gives the same.
        padded = self._kymatio_size()
        longest = sqrt(self.T**2 + self.max_order * 4**self.J) / (2 * pi * SIGNAL_BANDWIDTH)
        shorter = [padded // 16 * sixteenths for sixteenths in (9, 10, 12)]
        enough = [n for n in shorter if n >= self.size + 2 * REACH * longest]
        if padded % (32 * coarsest) == 0 and not self.tight:
            padded = min(enough, default=padded)
        return (PaddedAxis(size=self.size, padded=padded, start=(padded - self.size) // 2),)

    def bands_after(self, path: Bands) -> list[Band]:
        bank = min(len(path), len(self.Q) - 1)
        shapes = self._banks[bank]
        octaves = [_octave(shape) for shape in shapes]  # the first spans several

        def grid(n: int) -> tuple[int, int]:
            """An octave shares its highest wavelet's grid, since fewer bands mean fewer calls."""
            j = octaves[n]
            return j, self._step(shapes[octaves.index(j) if j else n], path)

        return [
            Band(bank=bank, j=j, members=tuple(members), step=step)
            for (j, step), members in groupby(range(len(shapes)), key=grid)
            if self.tight or not path or j > path[-1].j
        ]

    def wavelets(self, band: Band) -> Spectra:
        if self.tight:
            bank = self._spectra(band.bank, range(len(self._banks[band.bank])))
            return tightened(bank, self.window())[list(band.members)]
        return self._spectra(band.bank, band.members)

    def window(self) -> Spectra:
        size = self.axes[0].padded
        return signal_window(size, self.T) if self.is_averaged else np.ones(size)

    def output_step(self, step: int) -> int:
        return self._spacing(floor(log2(self.T))) if self.is_averaged else step

    def kept(self, axis: PaddedAxis, step: int) -> range:
        return range(-(-axis.start // step), -(-(axis.start + axis.size) // step))

    def label(self, bands: Bands, members: tuple[int, ...]) -> SignalPath:
        shapes = [self._banks[band.bank][n] for band, n in zip(bands, members, strict=True)]
        return SignalPath(
            order=len(members),
            j=tuple(band.j for band in bands),
            n=members,
            xi=tuple(frequency for frequency, _ in shapes),
            sigma=tuple(bandwidth for _, bandwidth in shapes),
        )

    @cached_property
    def _banks(self) -> list[list[tuple[float, float]]]:
        return [signal_bands(self.J, Q) for Q in self.Q]

    def _spectra(self, bank: int, members: Sequence[int]) -> Spectra:
        shapes = [self._banks[bank][n] for n in members]
        size = self.axes[0].padded
        return np.stack([signal_wavelet(size, frequency=xi, bandwidth=s) for xi, s in shapes])

    def _step(self, shape: tuple[float, float], path: Bands) -> int:
        """The spacing of a wavelet's modulus. Kymatio's follows the frequency instead."""
        if self.tight:
            return 1
        octave = _octave(shape)
        if self.is_averaged:
            rate = LAST_RATE if path and len(path) + 1 == self.max_order else INNER_RATE
            octave = min(max(octave, floor(-log2(rate * shape[1]))), floor(log2(self.T)))
        step = min(self._spacing(octave), self.axes[0].padded)
        return max(step, path[-1].step if path else 1)

    def _spacing(self, octave: int) -> int:
        return 2 ** max(octave - self.oversampling, 0)

    def _kymatio_size(self) -> int:
        """A power of two, with room on each side for three half widths of the window."""
        window = np.abs(np.fft.ifft(signal_window(self.size, self.T)))[: self.size // 2]
        tails = window[::-1].cumsum()
        half_width = min(int(np.count_nonzero(tails > 1e-3)) + 1, len(window))
        wanted = (self.size + 6 * half_width - 1).bit_length()
        return 2 ** min(wanted, (3 * self.size - 2).bit_length() - 1)


def _octave(shape: tuple[float, float]) -> int:
    """How many times a signal's rate can be halved before it reaches this wavelet's band."""
    frequency, bandwidth = shape
    return floor(-log2(min(frequency + 5 * bandwidth, 0.5))) - 1
