"""The descriptors by name. This module imports no NumPy, so that `--help` can list them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from molscatter.errors import MolscatterError, unknown
from molscatter.registry import Registry

if TYPE_CHECKING:
    from molscatter.features.descriptor import Descriptor

DEFAULT_PRESET = "readout"
ENGINES = ("torch", "kymatio")

PRESETS: "Registry[Descriptor]" = Registry(
    "preset",
    {
        "readout": "molscatter.features.readouts:READOUT",
        "kymatio-qm7": "molscatter.features.integrals:KYMATIO_QM7",
        "elements": "molscatter.features.integrals:ELEMENTS",
        "promolecular": "molscatter.features.density_integrals:PROMOLECULAR",
        "learned": "molscatter.features.density_integrals:LEARNED",
        "scf": "molscatter.features.density_integrals:SCF",
        "planar": "molscatter.features.planar:PLANAR",
        "planar-order-1": "molscatter.features.planar:PLANAR_ORDER_1",
        "order-1": "molscatter.features.integrals:ORDER_1",
        "fourier": "molscatter.features.reference.fourier:FOURIER",
        "coulomb": "molscatter.features.reference.coulomb_matrix:COULOMB",
        "coulomb-random": "molscatter.features.reference.coulomb_matrix:COULOMB_RANDOM",
        "soap": "molscatter.features.reference.soap:SOAP",
    },
)


def find_preset(name: str, engine: str = "torch") -> "Descriptor":
    """The descriptor that a user named with `--preset` and `--engine`."""
    return with_engine(PRESETS.find(name), engine)


def with_engine(descriptor: "Descriptor", engine: str) -> "Descriptor":
    """The descriptor itself, or the one that computes the same integrals through Kymatio."""
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == "torch":
        return descriptor
    from molscatter.features.reference.kymatio_engine import ByKymatio

    return ByKymatio.of(descriptor)


def descriptor_from(description: Mapping[str, Any]) -> "Descriptor":
    """The inverse of `Descriptor.describe`, for any version that a release has had."""
    from molscatter.features.reference.kymatio_engine import ByKymatio

    if description["kind"] == ByKymatio.kind:
        return ByKymatio.of(descriptor_from(description["features"]))
    classes = {preset.kind: type(preset) for preset in PRESETS.values()}
    versions = classes[description["kind"]].versions() if description["kind"] in classes else {}
    if description["algorithm_version"] not in versions:
        raise MolscatterError("its features come from a newer molscatter; upgrade")
    return versions[description["algorithm_version"]].from_description(description)


def preset_like(name: str, description: Mapping[str, Any]) -> "Descriptor":
    """Today's preset of that name, with the engine and for the data of a described descriptor.

    What the described descriptor produced is stale if their descriptions differ.
    """
    from molscatter.features.reference.kymatio_engine import ByKymatio

    if description["kind"] == ByKymatio.kind:
        return ByKymatio.of(preset_like(name, description["features"]))
    return PRESETS.find(name).like(description)
