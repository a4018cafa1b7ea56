"""A whole layer of wavelet moduli in one loop, for eight signals at a time, and its gradient.

Between torch's FFTs each field passes through memory several times, and the FFTs of small grids
use vector instructions poorly. Here a field stays in the cache from its filter to its average.
Arrays of shape (points, LANES) hold one signal in each lane.

There is one FFT, forward and in place, which leaves frequency k in row `plan.places[k]`. It also
serves as the inverse, of a spectrum whose frequencies are negated.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.scattering.fused import compiled
from molscatter.scattering.lanes import (
    conjugate,
    load,
    modulus,
    number,
    store,
    times_i,
    with_phase_of,
    zeros,
)
from molscatter.scattering.plans import LANES, FftPlan, Tables

type Rows = NDArray[np.complex64]
type Floats = NDArray[np.float32]
type Indices = NDArray[np.uint32]

COS_72, COS_144 = np.cos([0.4 * np.pi, 0.8 * np.pi]).tolist()
SIN_60, SIN_72, SIN_144 = np.sin([np.pi / 3, 0.4 * np.pi, 0.8 * np.pi]).tolist()


@compiled
def forward(
    spectra: Rows, tables: Tables, share: Indices, work: Rows, averages: Floats, moduli: Rows
) -> None:
    """Fill in the averages and, if it has room for them, the spectra of the moduli.

    Args:
        spectra: (blocks, source points, LANES).
        tables: The layer.
        share: The first and the last block to compute, and then the same for the wavelets.
        work: (2, points, LANES), to be overwritten.
        averages: (wavelets, blocks, LANES, kept points).
        moduli: (wavelets, blocks, points or 0, LANES).
    """
    field, size = work[0], work[1]
    coarse = field[: len(tables.coarse.places)]
    places, window, kept = tables.plan.places, tables.window, tables.kept
    for block in range(share[0], share[1]):
        for wavelet in range(share[2], share[3]):
            _convolve(spectra[block], tables, wavelet, field)
            for point in range(len(places)):
                store(size, point, modulus(load(field, places[point])))
            _fft(size, tables.plan)
            spectrum = moduli[wavelet, block]
            for frequency in range(len(spectrum)):
                store(spectrum, frequency, load(size, places[frequency]))
            _clear(coarse)
            _accumulate(coarse, window.targets, size, window.placed, window.weights)
            _fft(coarse, tables.coarse)
            result = averages[wavelet, block]
            for point in range(len(kept)):
                for lane in range(LANES):
                    result[lane, point] = coarse[kept[point], lane].real


@compiled
def backward(
    spectra: Rows,
    tables: Tables,
    share: Indices,
    work: Rows,
    averages: Floats,
    moduli: Rows,
    result: Rows,
) -> None:
    """The gradient of `forward` by its spectra, from those by its averages and moduli.

    It carries conjugate gradients, for which an FFT's adjoint is the same FFT. The phases are
    computed again, which costs less than keeping them. `work` is (3, points, LANES).
    """
    field, by_size, by_field = work[0], work[1], work[2]
    coarse = field[: len(tables.coarse.places)]
    places, window, wavelets = tables.plan.places, tables.window, tables.wavelets
    for block in range(share[0], share[1]):
        total = result[block - share[0]]
        _clear(total)
        for wavelet in range(share[2], share[3]):
            _clear(coarse)
            by_average = averages[wavelet, block]
            for point in range(len(tables.kept)):
                for lane in range(LANES):
                    coarse[tables.unplaced[point], lane] = by_average[lane, point]
            _fft(coarse, tables.coarse)
            by_spectrum = moduli[wavelet, block]
            if len(by_spectrum):
                _conjugate(by_spectrum, by_size)
            else:
                _clear(by_size)
            _accumulate(by_size, window.sources, coarse, window.placed_targets, window.weights)
            _fft(by_size, tables.plan)
            _convolve(spectra[block], tables, wavelet, field)
            for point in range(len(places)):
                z = conjugate(load(field, places[point]))
                store(by_field, point, with_phase_of(load(by_size, places[point]), z))
            _fft(by_field, tables.plan)
            own = slice(wavelets.starts[wavelet], wavelets.starts[wavelet + 1])
            targets = wavelets.placed_targets[own]
            _accumulate(total, wavelets.sources[own], by_field, targets, wavelets.weights[own])
        _conjugate(total, total)


@compiled
def _convolve(spectrum: Rows, tables: Tables, wavelet: int, field: Rows) -> None:
    terms = tables.wavelets
    own = slice(terms.starts[wavelet], terms.starts[wavelet + 1])
    _clear(field)
    _accumulate(field, terms.targets[own], spectrum, terms.sources[own], terms.weights[own])
    _fft(field, tables.plan)


@compiled
def _clear(rows: Rows) -> None:
    for row in range(len(rows)):
        store(rows, row, zeros())


@compiled
def _conjugate(rows: Rows, result: Rows) -> None:
    for row in range(len(rows)):
        store(result, row, conjugate(load(rows, row)))


@compiled
def _accumulate(
    result: Rows, targets: Indices, rows: Rows, sources: Indices, weights: Floats
) -> None:
    for term in range(len(weights)):
        target = targets[term]
        store(result, target, load(result, target) + load(rows, sources[term]) * weights[term])


@compiled
def _fft(rows: Rows, plan: FftPlan) -> None:
    """Decimation in frequency. Each pass combines `radix` rows that lie `span` apart."""
    factors = plan.factors
    for step in range(len(plan.passes)):
        radix, span, offset, roots, first, last = plan.passes[step]
        if radix == 4:
            _radix_4(rows, first, last, span, factors, offset)
        elif radix == 2:
            _radix_2(rows, first, last, span, factors, offset)
        elif radix == 3:
            _radix_3(rows, first, last, span, factors, offset)
        elif radix == 5:
            _radix_5(rows, first, last, span, factors, offset)
        else:
            _odd_radix(rows, first, last, span, factors, offset, radix, roots)


@compiled
def _turned(z: Any, factors: Floats, offset: int, index: int) -> Any:
    """Times a twiddle factor. A pass whose factors are all one has a negative offset."""
    if offset < 0:
        return z
    place = 2 * (offset + index)
    return z * number(factors, place) + times_i(z) * number(factors, place + 1)


@compiled
def _radix_2(rows: Rows, first: int, last: int, span: int, factors: Floats, offset: int) -> None:
    for start in range(first, last, 2 * span):
        for k in range(span):
            row = start + k
            a, b = load(rows, row), load(rows, row + span)
            store(rows, row, a + b)
            store(rows, row + span, _turned(a - b, factors, offset, k))


@compiled
def _radix_3(rows: Rows, first: int, last: int, span: int, factors: Floats, offset: int) -> None:
    for start in range(first, last, 3 * span):
        for k in range(span):
            row = start + k
            a, b, c = load(rows, row), load(rows, row + span), load(rows, row + 2 * span)
            even, odd = a - (b + c) * 0.5, times_i(b - c) * SIN_60
            store(rows, row, a + (b + c))
            store(rows, row + span, _turned(even - odd, factors, offset, 2 * k))
            store(rows, row + 2 * span, _turned(even + odd, factors, offset, 2 * k + 1))


@compiled
def _radix_4(rows: Rows, first: int, last: int, span: int, factors: Floats, offset: int) -> None:
    for start in range(first, last, 4 * span):
        for k in range(span):
            row = start + k
            a, b = load(rows, row), load(rows, row + span)
            c, d = load(rows, row + 2 * span), load(rows, row + 3 * span)
            even, odd = a - c, times_i(b - d)
            store(rows, row, (a + c) + (b + d))
            store(rows, row + span, _turned(even - odd, factors, offset, 3 * k))
            store(rows, row + 2 * span, _turned((a + c) - (b + d), factors, offset, 3 * k + 1))
            store(rows, row + 3 * span, _turned(even + odd, factors, offset, 3 * k + 2))


@compiled
def _radix_5(rows: Rows, first: int, last: int, span: int, factors: Floats, offset: int) -> None:
    for start in range(first, last, 5 * span):
        for k in range(span):
            row = start + k
            a, b, c = load(rows, row), load(rows, row + span), load(rows, row + 2 * span)
            d, e = load(rows, row + 3 * span), load(rows, row + 4 * span)
            even_1 = a + (b + e) * COS_72 + (c + d) * COS_144
            even_2 = a + (b + e) * COS_144 + (c + d) * COS_72
            odd_1 = times_i((b - e) * SIN_72 + (c - d) * SIN_144)
            odd_2 = times_i((b - e) * SIN_144 - (c - d) * SIN_72)
            store(rows, row, a + (b + e) + (c + d))
            store(rows, row + span, _turned(even_1 - odd_1, factors, offset, 4 * k))
            store(rows, row + 2 * span, _turned(even_2 - odd_2, factors, offset, 4 * k + 1))
            store(rows, row + 3 * span, _turned(even_2 + odd_2, factors, offset, 4 * k + 2))
            store(rows, row + 4 * span, _turned(even_1 + odd_1, factors, offset, 4 * k + 3))


@compiled
def _odd_radix(
    rows: Rows,
    first: int,
    last: int,
    span: int,
    factors: Floats,
    offset: int,
    radix: int,
    roots: int,
) -> None:
    """Any odd radix, by the sums and differences of opposite rows."""
    half = radix // 2
    pairs = np.empty((2 * half, LANES), np.complex64)
    for start in range(first, last, radix * span):
        for k in range(span):
            row = start + k
            total = centre = load(rows, row)
            for n in range(half):
                a, b = load(rows, row + (n + 1) * span), load(rows, row + (radix - 1 - n) * span)
                store(pairs, 2 * n, a + b)
                store(pairs, 2 * n + 1, times_i(a - b))
                total = total + (a + b)
            store(rows, row, total)
            for q in range(half):
                even, odd = centre, zeros()
                for n in range(half):
                    place = 2 * (roots + q * half + n)
                    even = even + load(pairs, 2 * n) * number(factors, place)
                    odd = odd + load(pairs, 2 * n + 1) * number(factors, place + 1)
                low = _turned(even + odd, factors, offset, (radix - 1) * k + q)
                high = _turned(even - odd, factors, offset, (radix - 1) * (k + 1) - 1 - q)
                store(rows, row + (q + 1) * span, low)
                store(rows, row + (radix - 1 - q) * span, high)
