"""Ways to compute labels, and finding one by its name. See `contract.LabelMethod`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from molscatter.errors import MolscatterError
from molscatter.registry import Registry

if TYPE_CHECKING:
    from molscatter.chem.methods.contract import LabelMethod

DFT = "XC/BASIS"
"""Stands for every name with a slash, such as `pbe0/def2-svp`."""

METHODS: "Registry[type[LabelMethod]]" = Registry(
    "label method",
    {
        DFT: "molscatter.chem.dft:Method",
        "gfn2-xtb": "molscatter.chem.xtb:XTB",
    },
)


def is_method_name(name: str) -> bool:
    """Whether `name` has the form of a method's name, rather than that of a property."""
    return "@" not in name and _entry(name) in METHODS


def find_method(name: str) -> "LabelMethod":
    """The method that a user named, such as `gfn2-xtb` or `pbe0/def2-svp`, in any case.

    Whether it can run is left to `LabelMethod.check`, which may be slow to import.
    """
    return METHODS.find(_entry(name)).from_name(name)


def chosen_method(name: str | None, *, xc: str | None, basis: str | None) -> "LabelMethod":
    """The method of a command or recipe, which gives its name or the parts of a DFT method."""
    parts = {part: value for part, value in {"xc": xc, "basis": basis}.items() if value is not None}
    if name is None:
        return METHODS[DFT].from_description(parts)
    if parts:
        raise MolscatterError(f"the method is {name!r}, so leave out {' and '.join(parts)}")
    return find_method(name)


def method_from(description: Mapping[str, Any]) -> "LabelMethod | None":
    """The inverse of `LabelMethod.describe`.

    Returns:
        None if this version cannot compute the same labels: for an ASE calculator, or another
        version of an algorithm.
    """
    for method in METHODS.values():
        if method.kind == description.get("kind"):
            is_current = description.get("algorithm_version", 1) == method.algorithm_version
            return method.from_description(description) if is_current else None
    return None


def require_method(description: Mapping[str, Any]) -> "LabelMethod":
    """`method_from`, or else a `MolscatterError`."""
    method = method_from(description)
    if method is None:
        name = description.get("name") or description.get("kind")
        raise MolscatterError(
            f"this version of molscatter cannot compute labels by {name!r} as they were computed"
        )
    return method


def _entry(name: str) -> str:
    return DFT if "/" in name else name.strip().lower()
