"""Planar scattering of flat molecules (Hirn, Mallat and Poilvert 2017)."""

from dataclasses import dataclass
from math import hypot
from typing import ClassVar

import numpy as np
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.channels import SHELL_CHANNELS, check_channels, shell_gaussians
from molscatter.features.descriptor import Labels, OnGrids, label_table
from molscatter.features.frames import align
from molscatter.molecules.geometry import Structure, principal_axes
from molscatter.scattering.grid import REACH, Grid, box_of
from molscatter.scattering.morlets import POWERS, paths, scatter_plane
from molscatter.scattering.precision import flushing_denormals
from molscatter.scattering.wavelets import gaussian_monomials

FLAT = 0.1  # Å that an atom may lie off the plane
MAX_LENGTH = 60.0  # Å

# Hirn, Mallat and Poilvert take 468 terms. The rest were chosen on one fold of their molecules.
SPARSE_SETTINGS = {"max_terms": 468, "bags": 30, "share": 0.7, "damping": 1e-11}


@dataclass(frozen=True)
class Planar(OnGrids):
    """Features are ordered by channel, path and q. In the labels, l is the path's turn.

    Attributes:
        scales: The wavelets' widths, Å.
        orientations: How many directions share the half circle.
        max_order: 1 or 2.
        channels: Among core, valence and nuclear.
        spacing: The quadrature's step, in widths of each wavelet.
    """

    kind = "Planar"

    scales: tuple[float, ...] = tuple(round(0.22 * 2 ** (j / 3), 3) for j in range(11))
    orientations: int = 8
    max_order: int = 2
    channels: tuple[str, ...] = ("core", "valence", "nuclear")
    spacing: float = 0.55

    atoms_per_batch: ClassVar = {"cpu": 1, "cuda": 1}
    has_gradient: ClassVar = False
    needs_flat_molecules: ClassVar = True

    def __post_init__(self) -> None:
        if self.max_order not in (1, 2):
            raise MolscatterError("max_order must be 1 or 2")
        check_channels(self.channels, known=SHELL_CHANNELS)

    @property
    def reach(self) -> float:
        return 2 * REACH * hypot(*self.scales[-self.max_order :])

    def regressor_settings(self, model: str) -> dict[str, float]:
        return dict(SPARSE_SETTINGS) if model == "sparse" else {}

    def check(self, structure: Structure) -> None:
        points = structure.positions - structure.positions.mean(axis=0)
        points = points @ principal_axes(points)
        heights = np.abs(points[:, 2])
        if heights.max() > FLAT:
            raise MolscatterError(
                f"it is not planar: atom {heights.argmax() + 1} lies {heights.max():.2f} Å off the "
                f"best plane, and planar features allow {FLAT}; use another preset"
            )
        length = np.ptp(points, axis=0).max()
        if length > MAX_LENGTH:
            raise MolscatterError(f"it spans {length:.0f} Å; planar features allow {MAX_LENGTH:g}")

    def labels(self) -> Labels:
        found = paths(self.scales, self.orientations, self.max_order)
        return label_table(
            [("", c, *path, q) for c in self.channels for path in found for q in POWERS]
        )

    @flushing_denormals()
    def _scatter(self, batch: Batch) -> Tensor:
        centres = align(batch.positions)[:, :2]
        weights, widths = map(batch.cast, shell_gaussians(batch.numbers, self.channels))
        box = box_of(centres[None], step=0.25)
        centres = batch.cast(centres)
        # The step resolves the cores, which are narrower than the finest wavelet.
        grid = Grid.around(box, width=2 * self.scales[0], spacing=0.42 * self.spacing, like=centres)
        x, y = (
            gaussian_monomials(nodes - own[:, None], widths[..., None], 0)[0].flatten(0, 1)
            for nodes, own in zip(grid.nodes, centres.T, strict=True)
        )
        images = (weights.flatten(1)[:, None] * y.T) @ x
        found = scatter_plane(
            images,
            source=[axis for (axis,) in grid.axes],
            edges=[edge for (edge,) in box],
            scales=self.scales,
            orientations=self.orientations,
            max_order=self.max_order,
            spacing=self.spacing,
        )
        present = weights.any(dim=(1, 2))[:, None, None]
        return (found * present).reshape(1, -1)


PLANAR = Planar()
PLANAR_ORDER_1 = Planar(max_order=1)
