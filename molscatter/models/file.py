"""A model as one file: NumPy's zip of plain arrays, with a JSON header. Nothing is pickled."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from molscatter.chem.dft import Method
from molscatter.density import FreeAtoms
from molscatter.errors import MolscatterError
from molscatter.features.batch import best_device
from molscatter.features.presets import descriptor_from
from molscatter.models.composition import Composition
from molscatter.models.densities.model import OPERATOR, DensityModel
from molscatter.models.densities.network import DensityNetwork
from molscatter.models.model import Model, Target
from molscatter.models.predictor import Predictor, restored, state_of_module
from molscatter.models.preparation import Preparation
from molscatter.models.uncertainty import Sketch, Uncertainty

FORMAT = 1

Header = dict[str, Any]
Arrays = dict[str, Any]


def save_model(model: Model | DensityModel, path: Path) -> None:
    header, arrays = _parts(model) if isinstance(model, Model) else _operator_parts(model)
    arrays["molscatter"] = np.array(json.dumps({"format": FORMAT} | header))
    with path.open("wb") as file:  # given a name, NumPy would add .npz to it
        np.savez(file, allow_pickle=False, **arrays)


def is_model(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "molscatter.npy" in archive.namelist()


def load_model(path: str | Path) -> Any:
    """Open a file that `molscatter train --out` wrote: a `Model`, or a `DensityModel`."""
    path = Path(path).expanduser()
    if not path.exists():
        raise MolscatterError(f"{path}: no such model; `molscatter train --out MODEL` saves one")
    try:
        if not is_model(path):
            raise MolscatterError(
                "not a whole molscatter model; `molscatter train --out` saves one"
            )
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(arrays["molscatter"].item())
        if header["format"] > FORMAT:
            raise MolscatterError(
                f"the model has format {header['format']}, and this molscatter reads up to "
                f"{FORMAT}; upgrade molscatter"
            )
        return (_operator_from if header["model"] == OPERATOR else _model_from)(header, arrays)
    except MolscatterError as error:
        raise MolscatterError(f"{path}: {error}") from None
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise MolscatterError(f"{path}: the model is damaged ({error})") from None


def _parts(model: Model) -> tuple[Header, Arrays]:
    uncertainty, learned, needs = model.uncertainty, model.learned, model.preparation
    header: Header = {
        "target": asdict(model.target),
        "preset": model.preset,
        "features": learned.descriptor.describe(),
        "model": learned.model,
        "parameters": learned.parameters,
        "baseline": asdict(model.composition),
        "interval": {"exponent": uncertainty.exponent, "width": uncertainty.width},
        "geometries": model.geometries,
    }
    arrays = _within("regressor.", learned.state) | _within("sketch.", vars(uncertainty.sketch))
    arrays |= _within("atom.", needs.atoms) | {"whitening": uncertainty.whitening}
    if needs:
        plain = ("density", "base", "column", "unit", "references")
        header["needs"] = {name: getattr(needs, name) for name in plain}
        header["method"] = needs.method and asdict(needs.method)
    if needs.operator:
        header["operator"], inner = _operator_parts(needs.operator)
        arrays |= _within("operator.", inner)
    return header, arrays


def _model_from(header: Header, arrays: Arrays) -> Model:
    descriptor, operator = descriptor_from(header["features"]), header.get("operator")
    return Model(
        Target(**header["target"]),
        header["preset"],
        Predictor(header["model"], header["parameters"], _under("regressor.", arrays), descriptor),
        _baseline_from(header),
        Uncertainty(Sketch(**_under("sketch.", arrays)), arrays["whitening"], **header["interval"]),
        tuple(header["geometries"]),
        Preparation(
            atoms=_atoms_from(arrays),
            operator=operator and _operator_from(operator, _under("operator.", arrays)),
            method=Method(**header["method"]) if header.get("method") else None,
            **header.get("needs", {}),
        ),
    )


def _operator_parts(model: DensityModel) -> tuple[Header, Arrays]:
    header = {
        "model": OPERATOR,
        "parameters": model.network.parameters_by_name,
        "baseline": asdict(model.composition),
        "method": model.method,
        "geometries": model.geometries,
    }
    return header, _within("atom.", model.atoms) | dict(state_of_module(model.network))


def _operator_from(header: Header, arrays: Arrays) -> DensityModel:
    baseline = _baseline_from(header)
    network = restored(DensityNetwork(baseline.elements, **header["parameters"]), arrays)
    origins = header["method"], tuple(header["geometries"])
    return DensityModel(network.to(best_device()), _atoms_from(arrays), baseline, *origins)


def _baseline_from(header: Header) -> Composition:
    fields = header["baseline"]
    return Composition(tuple(fields["elements"]), tuple(map(tuple, fields["states"])))


def _atoms_from(arrays: Arrays) -> FreeAtoms:
    return {int(number): row for number, row in _under("atom.", arrays).items()}


def _within(prefix: str, arrays: Any) -> Arrays:
    return {f"{prefix}{name}": np.asarray(array) for name, array in arrays.items()}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
