"""Planar scattering of flat molecules (Hirn, Mallat and Poilvert 2017)."""

from dataclasses import dataclass
from math import hypot
from typing import ClassVar

import numpy as np
from torch import Tensor

from molscatter.errors import MolscatterError, unknown
from molscatter.features.batch import Batch
from molscatter.features.channels import SHELL_CHANNELS, shell_gaussians
from molscatter.features.descriptor import Labels, OnGrids, label_table
from molscatter.molecules.geometry import Structure
from molscatter.scattering.grid import REACH, Grid, align, box_of
from molscatter.scattering.morlets import POWERS, paths, scatter_plane
from molscatter.scattering.precision import flushing_denormals
from molscatter.scattering.wavelets import gaussian_monomials

FLAT = 0.1  # Å that an atom may lie off the plane
MAX_LENGTH = 60.0  # Å

# Hirn, Mallat and Poilvert take 468 terms. The rest were chosen on one fold of their molecules.
SPARSE_SETTINGS = {"max_terms": 468, "bags": 30, "share": 0.7, "damping": 1e-11}


@dataclass(frozen=True)
class Planar(OnGrids):
    """Features are ordered by channel, path and q. In the labels, l is the path's turn."""

    kind = "Planar"

    scales: tuple[float, ...] = tuple(round(0.22 * 2 ** (j / 3), 3) for j in range(11))
    """Å."""
    orientations: int = 8
    max_order: int = 2
    channels: tuple[str, ...] = ("core", "valence", "nuclear")
    spacing: float = 0.55
    """The quadrature's step, in widths of each wavelet."""

    atoms_per_batch: ClassVar = {"cpu": 1, "cuda": 1}
    has_gradient: ClassVar = False

    def __post_init__(self) -> None:
        if self.max_order not in (1, 2):
            raise MolscatterError("max_order must be 1 or 2")
        for channel in set(self.channels).difference(SHELL_CHANNELS):
            raise unknown("channel", channel, SHELL_CHANNELS)

    @property
    def reach(self) -> float:
        return 2 * REACH * hypot(*self.scales[-self.max_order :])

    def regressor_settings(self, model: str) -> dict[str, float]:
        return dict(SPARSE_SETTINGS) if model == "sparse" else {}

    def check(self, structure: Structure) -> None:
        points = structure.positions - structure.positions.mean(axis=0)
        points = points @ np.linalg.eigh(points.T @ points)[1]
        if (heights := np.abs(points[:, 0])).max() > FLAT:
            raise MolscatterError(
                f"it is not planar: atom {heights.argmax() + 1} lies {heights.max():.2f} Å off the "
                f"best plane, and planar features allow {FLAT}; use another preset"
            )
        if (length := np.ptp(points, axis=0).max()) > MAX_LENGTH:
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
        box, centres = box_of(centres[None], 0.25), batch.cast(centres)
        grid = Grid.around(box, 2 * self.scales[0], 0.42 * self.spacing, centres)
        x, y = (
            gaussian_monomials(nodes - own[:, None], widths[..., None], 0)[0].flatten(0, 1)
            for nodes, own in zip(grid.nodes, centres.T, strict=True)
        )
        images = (weights.flatten(1)[:, None] * y.T) @ x
        axes, edges = [axis for (axis,) in grid.axes], [edge for (edge,) in box]
        form = self.scales, self.orientations, self.max_order, self.spacing
        present = weights.any(dim=(1, 2))[:, None, None]
        return (scatter_plane(images, axes, edges, *form) * present).reshape(1, -1)


PLANAR = Planar()
PLANAR_ORDER_1 = Planar(max_order=1)
