"""A picture of one stored density, for the report."""

import numpy as np
import torch

from molscatter.density import DENSITY
from molscatter.features.frames import align, frame_axes
from molscatter.features.rasterizing import BLUR, rotated, sample_terms
from molscatter.models.file import load_model
from molscatter.molecules.property_name import PropertyName
from molscatter.storage.densities import read_densities, with_density
from molscatter.storage.store import Store

SPACING = 0.05  # Å
MARGIN = 1.8
CANDIDATES = 100


def density_slice(store: Store, preferred: tuple[str, ...]) -> dict[str, str] | None:
    """The molecule's name, the source and the image; None if the store has no densities.

    The molecule is large and flat, and if possible one that the operator has not seen.
    """
    sources = {source.name: source.code for source in store.sources() if source.densities}
    if not sources:
        return None
    from molscatter.reports.pictures import data_url, slices

    source = next((name for name in preferred if name in sources), next(iter(sources)))
    ids, operator = np.sort(with_density(store, sources[source])), None
    for target, run in store.current_runs().items():
        if PropertyName.parse(target) == (DENSITY, source):
            operator, unseen = load_model(run.model_path), np.setdiff1d(ids, run.arrays["ids"])
            ids = unseen if len(unseen) else ids
    heights = {m: align(torch.tensor(m.positions))[:, 2] for m in store.molecules(ids[:CANDIDATES])}
    molecule = max(heights, key=lambda m: (heights[m].abs().max() < 0.1, (m.numbers > 1).sum()))
    (density,) = read_densities(store, sources[source], [molecule.id])
    terms = {kind: density.coefficients(kind) for kind in ("total", "deformation")}
    if operator and operator.composition.covers(molecule):
        terms["learned deformation"] = operator.predict([molecule])[0].coefficients("deformation")

    positions = torch.tensor(molecule.positions)
    turned = rotated(torch.from_numpy(np.stack([*terms.values()])), frame_axes(positions))
    x, y, z = align(positions).float().T
    offsets = [
        torch.arange(a.min() - MARGIN, a.max() + MARGIN, SPACING) - a[:, None] for a in (x, y)
    ]
    planes = sample_terms(turned, [*offsets, (z.median() - z)[:, None]], BLUR * SPACING)[..., 0]
    image = data_url(slices(dict(zip(terms, planes.numpy(), strict=True)), SPACING))
    return {"molecule": molecule.title, "source": source, "image": image}
