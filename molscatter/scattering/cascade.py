"""The scattering cascade, which every transform shares.

A path p = (λ₁, ..., λₘ) is a sequence of wavelets, and m is its order. The propagator takes a
signal x along it, U[p]x = |...||x ∗ ψ_λ₁| ∗ ψ_λ₂| ... ∗ ψ_λₘ|, and the coefficients S[p]x average
that (Mallat 2012). A transform supplies the wavelet modulus and the average. The cascade does not
know what a signal is, so one may carry its grid, be a spectrum, or stack several orientations.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Cascade[Signal, Wavelet: Hashable]:
    """A walk of the tree of paths, depth first, so that it holds few signals at a time.

    Attributes:
        propagate: Given U[p]x and p, it yields each wavelet λ that may follow p, with U[p + λ]x.
            It is asked for one at a time, so it can share work between them.
        average: Takes U[p]x to S[p]x.
        max_order: The length of the longest paths.
    """

    propagate: Callable[[Signal, tuple[Wavelet, ...]], Iterable[tuple[Wavelet, Signal]]]
    average: Callable[[Signal], Tensor]
    max_order: int

    def __call__(
        self, signal: Signal, path: tuple[Wavelet, ...] = ()
    ) -> dict[tuple[Wavelet, ...], Tensor]:
        """The coefficients of a path and of all that continue it, by path.

        Args:
            signal: U[path]x; for the empty path, x itself.
            path: Where to start. Branches are independent, so threads can share them out.
        """
        coefficients = {path: self.average(signal)}
        if len(path) < self.max_order:
            for wavelet, propagated in self.propagate(signal, path):
                coefficients |= self(propagated, path=(*path, wavelet))
        return coefficients
