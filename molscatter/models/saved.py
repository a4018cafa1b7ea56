"""A model as one file: NumPy's zip of plain arrays, with a JSON header. Nothing is pickled."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.features.presets import descriptor_from
from molscatter.models.baseline import Baseline
from molscatter.models.catalogue import new_regressor
from molscatter.models.model import Model, Target
from molscatter.models.uncertainty import Sketch, Uncertainty

FORMAT = 1


def save_model(model: Model, path: Path) -> None:
    uncertainty = model.uncertainty
    header = {
        "format": FORMAT,
        "target": asdict(model.target),
        "preset": model.preset,
        "features": model.descriptor.describe(),
        "model": model.name,
        "parameters": model.regressor.parameters(),
        "baseline": asdict(model.baseline),
        "interval": {"exponent": uncertainty.exponent, "width": uncertainty.width},
        "geometries": model.geometries,
    }
    arrays = {f"regressor.{name}": array for name, array in model.regressor.state().items()}
    arrays |= {f"sketch.{name}": array for name, array in vars(uncertainty.sketch).items()}
    arrays |= {"whitening": uncertainty.whitening, "molscatter": np.array(json.dumps(header))}
    with path.open("wb") as file:  # given a name, NumPy would add .npz to it
        np.savez(file, allow_pickle=False, **arrays)


def is_model(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "molscatter.npy" in archive.namelist()


def load_model(path: str | Path) -> Model:
    """Open a file that `molscatter train --out` wrote."""
    path = Path(path).expanduser()
    if not path.exists():
        raise MolscatterError(f"{path}: no such model; `molscatter train --out MODEL` saves one")
    try:
        if not is_model(path):
            raise MolscatterError(
                "not a whole molscatter model; `molscatter train --out` saves one"
            )
        with np.load(path, allow_pickle=False) as file:
            return _model_from(dict(file))
    except MolscatterError as error:
        raise MolscatterError(f"{path}: {error}") from None
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise MolscatterError(f"{path}: the model is damaged ({error})") from None


def _model_from(arrays: dict[str, np.ndarray]) -> Model:
    def under(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)}

    header = json.loads(arrays["molscatter"].item())
    if header["format"] > FORMAT:
        raise MolscatterError(
            f"the model has format {header['format']}, and this molscatter reads up to {FORMAT}; "
            "upgrade molscatter"
        )
    descriptor, baseline = descriptor_from(header["features"]), header["baseline"]
    regressor = new_regressor(header["model"], descriptor).set_params(**header["parameters"])
    return Model(
        Target(**header["target"]),
        header["preset"],
        descriptor,
        header["model"],
        regressor.restore(under("regressor.")),
        Baseline(tuple(baseline["elements"]), tuple(map(tuple, baseline["states"]))),
        Uncertainty(Sketch(**under("sketch.")), arrays["whitening"], **header["interval"]),
        tuple(header["geometries"]),
    )
