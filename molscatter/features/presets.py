"""Named descriptors."""

from typing import Any

from molscatter.errors import MolscatterError, unknown
from molscatter.features.density_integrals import DensityIntegrals
from molscatter.features.descriptor import Descriptor
from molscatter.features.integrals import Integrals
from molscatter.features.planar import Planar
from molscatter.features.readouts import Readouts
from molscatter.features.reference.coulomb_matrix import CoulombMatrix
from molscatter.features.reference.fourier import Fourier
from molscatter.features.reference.soap import Soap

DEFAULT_PRESET = "readout"

PRESETS: dict[str, Descriptor] = {
    "readout": Readouts(),
    "kymatio-qm7": Integrals(),
    "elements": Integrals(
        elements=Readouts.elements,
        channels=("valence", "bond"),
        scales_per_octave=2,
        max_order=1,
        powers=(1.0, 2.0, 3.0),
        spacing=0.5,
    ),
    "promolecular": DensityIntegrals(density="promolecular", channels=("total", "valence")),
    "learned": DensityIntegrals(density="learned"),
    "scf": DensityIntegrals(density="scf", channels=("total", "valence", "deformation", "spin")),
    "planar": Planar(),
    "planar-order-1": Planar(max_order=1),
    "order-1": Integrals(max_order=1),
    "fourier": Fourier(),
    "coulomb": CoulombMatrix(),
    "coulomb-random": CoulombMatrix(shuffles=8),
    "soap": Soap(),
}


def find_preset(name: str) -> Descriptor:
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]


def descriptor_from(description: dict[str, Any]) -> Descriptor:
    """The inverse of `Descriptor.describe`."""
    kind = {preset.kind: type(preset) for preset in PRESETS.values()}[description["kind"]]
    if description["algorithm_version"] != kind.algorithm_version:
        raise MolscatterError("its features come from another version of molscatter; upgrade")
    return kind.from_description(description)
