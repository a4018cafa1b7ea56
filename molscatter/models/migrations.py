"""The headers of earlier formats of model file, as the present one has them."""

from ase.data import chemical_symbols

from molscatter.models.archive import Header, under
from molscatter.models.arrays import State
from molscatter.molecules.molecule import is_built


def upgraded_header(header: Header, arrays: State) -> Header:
    if header["format"] == 1:
        header = _operator_1_to_2(header) if "target" not in header else _1_to_2(header, arrays)
    return header


def _operator_1_to_2(header: Header) -> Header:
    return header | {"composition": header["baseline"]}


def _1_to_2(header: Header, arrays: State) -> Header:
    origins = header["geometries"]
    # Format 1 does not say whether a model saw forces, so it keeps the forces that it gave.
    geometries = {
        "origins": origins,
        "show_slopes": True,
        "cover_built": any(map(is_built, origins)),
    }
    upgraded = header | {"composition": header["baseline"], "geometries": geometries}
    needs = header.get("needs")
    if not needs:
        return upgraded

    method = header["method"] and {"kind": "Method", "algorithm_version": 1} | header["method"]
    free_atoms = {symbol: {"energy": energy} for symbol, energy in needs["references"].items()}
    for number, density in under("atom.", arrays).items():
        # An energy of 0 does no harm: it is missing only where no atomization energy is asked for.
        atom = free_atoms.setdefault(chemical_symbols[int(number)], {"energy": 0.0})
        atom["density"] = density.tolist()

    if needs["base"] and needs["references"]:
        upgraded["base"] = {
            "kind": "method",
            "name": needs["base"],
            "column": needs["base"].rpartition("@")[0],
            "method": method,
            "free_atoms": free_atoms,
            "with_density": needs["density"] == "scf",
        }
    elif needs["base"]:
        upgraded["base"] = {
            "kind": "imported",
            "name": needs["base"],
            "column": needs["column"],
            "unit": needs["unit"],
        }
    if needs["density"]:
        upgraded["densities"] = {
            "kind": needs["density"],
            "free_atoms": free_atoms,
            "method": method,
            "operator": header.get("operator") and _operator_1_to_2(header["operator"]),
        }
    return upgraded
