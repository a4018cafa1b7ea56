"""Solid-harmonic scattering of any periodic volumes, with Kymatio's arguments and result."""

from collections.abc import Iterator, Sequence
from math import pi, sqrt

import torch
from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.scattering.caching import cached_table
from molscatter.scattering.cascade import Cascade
from molscatter.scattering.convolution import Wavelets, factorise
from molscatter.scattering.cores import across_threads
from molscatter.scattering.reductions import power_sums
from molscatter.scattering.signals import map_signals
from molscatter.scattering.wavelets import Harmonic, HarmonicPath, harmonic_paths

TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-12}  # for the modes that the filters drop
VOXELS_AT_ONCE = {"cpu": 1 << 17, "cuda": 1 << 26}


class HarmonicScattering3D(nn.Module):
    """Σ_voxels (U_l volume)^q at the scales sigma_0 × 2^j, j = 0..J, and their second order.

    U_l x = √Σ_m (x ∗ ψ_lm)² is the solid-harmonic wavelet modulus of Eickenberg, Exarchakis, Hirn,
    Mallat and Thiry (2018). Volumes (..., *shape) give (..., paths, L + 1, len(integral_powers)).
    The paths are each j, then each pair j₁ < j₂. It computes on the input's device, in float64 if
    that is the input's type and otherwise in float32.

    Args:
        J: The number of octaves above the finest scale.
        shape: A volume's three sizes. It is periodic.
        L: The highest degree l.
        sigma_0: The finest scale, in voxels.
        max_order: 1 or 2.
        rotation_covariant: If false, U takes only the wavelet with m = −l, as in Kymatio.
        method: Only `"integral"`. This, `points` and `backend` are here for Kymatio's callers.
        points: Only `None`.
        integral_powers: The exponents q.
        backend: Only `"torch"`.
    """

    def __init__(
        self,
        J: int,
        shape: Sequence[int],
        L: int = 3,
        sigma_0: float = 1,
        max_order: int = 2,
        rotation_covariant: bool = True,
        method: str = "integral",
        points: None = None,
        integral_powers: Sequence[float] = (0.5, 1.0, 2.0),
        backend: str = "torch",
    ) -> None:
        super().__init__()
        if min(J, L) < 0 or max_order not in (1, 2) or not sigma_0 > 0:
            raise MolscatterError("J and L must be at least 0, max_order 1 or 2, sigma_0 above 0")
        if len(shape) != 3 or min(shape) < 1:
            raise MolscatterError(f"shape must be three sizes, not {tuple(shape)}")
        if not len(integral_powers) or min(integral_powers) <= 0:
            raise MolscatterError("the integral powers must be positive")
        if (method, points, backend) != ("integral", None, "torch"):
            raise MolscatterError(
                "only method='integral' and backend='torch' exist, with no points"
            )
        self.J, self.shape, self.L, self.sigma_0 = J, tuple(shape), L, sigma_0
        self.max_order, self.rotation_covariant = max_order, rotation_covariant
        self.integral_powers = [float(q) for q in integral_powers]

    def forward(self, volumes: Tensor) -> Tensor:
        """Volumes (..., *shape) to coefficients (..., paths, L + 1, len(integral_powers))."""
        paths = harmonic_paths(self.J + 1, self.L, self.max_order)
        result = len(paths) // (self.L + 1), self.L + 1, len(self.integral_powers)
        return map_signals(
            self._scatter, volumes, shape=self.shape, result=result, points_at_once=VOXELS_AT_ONCE
        )

    def scattering(self, volumes: Tensor) -> Tensor:
        """Kymatio's name for calling the module."""
        return self(volumes)

    def _scatter(self, volumes: Tensor) -> Tensor:
        banks = [self._bank(self.sigma_0 * 2**j, volumes) for j in range(self.J + 1)]
        modes = [bank.reduce(volumes[None]) for bank in banks]
        ones = volumes.new_ones(1, volumes[0].numel())

        def propagate(field: Tensor, path: HarmonicPath) -> Iterator[tuple[Harmonic, Tensor]]:
            last = path[-1]
            for j in range(last.j + 1, len(banks)):
                yield Harmonic(j, last.l), self._modulus(banks[j], banks[j].reduce(field), last.l)

        def average(field: Tensor) -> Tensor:
            return power_sums(field.flatten(2), ones, self.integral_powers)[0]

        cascade = Cascade(propagate=propagate, average=average, max_order=self.max_order)

        def branch(first: Harmonic) -> dict[HarmonicPath, Tensor]:
            field = self._modulus(banks[first.j], modes[first.j], first.l)
            return cascade(field, path=(first,))

        # The longest jobs come first.
        firsts = [Harmonic(j, l) for j in range(len(banks)) for l in range(self.L, -1, -1)]
        found: dict[HarmonicPath, Tensor] = {}
        for coefficients in across_threads(branch, firsts, volumes.device):
            found |= coefficients
        ordered = [found[path] for path in harmonic_paths(len(banks), self.L, self.max_order)]
        return torch.stack(ordered, dim=1).unflatten(1, (-1, self.L + 1))

    def _modulus(self, bank: Wavelets, modes: Tensor, l: int) -> Tensor:
        if self.rotation_covariant or not l:
            return bank.modulus(modes, l)
        # Kymatio's polar axis is the first, as ours is. One complex wavelet is two real ones.
        return bank.modulus(modes, l, slice(None, None, 2 * l)) / sqrt(2)

    def _bank(self, scale: float, like: Tensor) -> Wavelets:
        axes = [_periodic(n, scale, self.L, TOLERANCE[like.dtype]) for n in reversed(self.shape)]
        return Wavelets(
            [None if reducer is None else reducer.to(like)[None] for reducer, _ in axes],
            [filters.to(like)[:, None].unbind() for _, filters in axes],
        )


@cached_table
def _periodic(size: int, scale: float, L: int, tolerance: float) -> tuple[Tensor | None, Tensor]:
    """One axis's factors of the wavelets. A filter that passes most modes is left whole.

    They are sampled in frequency, as Kymatio's are. Monomials in frequency give the same solid
    harmonics as monomials in space.
    """
    frequencies = 2 * pi * scale * torch.fft.rfftfreq(size, dtype=torch.float64)
    spectra = torch.stack([(-1j) ** n * frequencies**n for n in range(L + 1)])
    kernels = torch.fft.irfft(spectra * torch.exp(-frequencies.square() / 2), size)
    filters = kernels[:, (torch.arange(size)[:, None] - torch.arange(size)) % size]
    reducer, reduced = factorise(filters, tolerance)
    return (reducer, reduced) if len(reducer) < 0.75 * size else (None, filters)
