"""A picture of one stored density, for the report."""

import math

import numpy as np
import torch

from molscatter.density import DENSITY
from molscatter.features.frames import align, frame_axes
from molscatter.features.rasterizing import BLUR, rotated, sample_terms
from molscatter.models.file import load_model
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.property_name import PropertyName
from molscatter.reports.drawings import svg_url
from molscatter.reports.records import DensitySlice
from molscatter.storage.densities import read_densities, with_density
from molscatter.storage.store import Store

# Chosen by eye.
SPACING = 0.05  # Å, at the finest
MARGIN = 1.8  # Å around the nuclei
FLAT = 0.1  # Å from the plane

CANDIDATES = 100  # molecules to choose from
MAX_SAMPLES = 25_000  # in a plane, so that three planes take 0.4 MB of the page


def density_slice(store: Store, preferred: tuple[str, ...]) -> DensitySlice | None:
    """A plane through a large, flat molecule; if possible, one that the operator has not seen.

    Args:
        store: None is returned if it has no densities.
        preferred: The names of the sources to try first.
    """
    sources = {source.name: source.code for source in store.sources() if source.densities}
    if not sources:
        return None
    from molscatter.reports.pictures import slices, svg

    source = next((name for name in preferred if name in sources), next(iter(sources)))
    ids = np.sort(with_density(store, sources[source]))
    operator = None
    for target, run in store.current_runs().items():
        if PropertyName.parse(target) == (DENSITY, source):
            operator = load_model(run.model_path)
            unseen = np.setdiff1d(ids, run.arrays["ids"])
            ids = unseen if len(unseen) else ids
    molecule = max(store.molecules(ids[:CANDIDATES]), key=_merit)
    (density,) = read_densities(store, sources[source], [molecule.id])
    terms = {kind: density.coefficients(kind) for kind in ("total", "deformation")}
    if operator and operator.composition.covers(molecule):
        terms["learned deformation"] = operator.predict([molecule])[0].coefficients("deformation")

    positions = torch.tensor(molecule.positions)
    turned = rotated(torch.from_numpy(np.stack([*terms.values()])), frame_axes(positions))
    x, y, z = align(positions).float().T
    area = math.prod(float(axis.max() - axis.min()) + 2 * MARGIN for axis in (x, y))
    spacing = max(SPACING, round(math.sqrt(area / MAX_SAMPLES), 3))
    offsets = [
        torch.arange(axis.min() - MARGIN, axis.max() + MARGIN, spacing) - axis[:, None]
        for axis in (x, y)
    ]
    sampled = sample_terms(turned, [*offsets, (z.median() - z)[:, None]], BLUR * spacing)[..., 0]
    planes = dict(zip(terms, sampled.float().numpy(), strict=True))
    return DensitySlice(
        molecule=molecule.title,
        source=source,
        image=svg_url(svg(slices(planes, spacing))),
        spacing=spacing,
        planes=planes,
    )


def _merit(molecule: Molecule) -> tuple[bool, int]:
    """Whether it is flat, and its number of heavy atoms."""
    heights = align(torch.tensor(molecule.positions))[:, 2]
    return bool(heights.abs().max() < FLAT), int(np.sum(molecule.numbers > 1))
