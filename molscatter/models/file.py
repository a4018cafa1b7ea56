"""Opening a model file, of any format that a release has written."""

from functools import cache
from pathlib import Path
from typing import Any

from molscatter.errors import MolscatterError
from molscatter.features.presets import descriptor_from
from molscatter.models.archive import DAMAGE, Header, is_model, read_archive, under
from molscatter.models.arrays import State
from molscatter.models.bases import BASES, Base
from molscatter.models.composition import Composition
from molscatter.models.densities.model import OPERATOR, DensityModel
from molscatter.models.densities.sources import DENSITY_SOURCES, DensitySource
from molscatter.models.geometries import Geometries
from molscatter.models.migrations import upgraded_header
from molscatter.models.model import Model
from molscatter.models.predictor import Predictor
from molscatter.models.target import Target
from molscatter.models.uncertainty import Uncertainty

ORGANIC = "organic"
ORGANIC_PATH = Path(__file__).parent / "shipped" / "organic.model"


def load_model(path: str | Path) -> Any:
    """Open a model file. It needs no store.

    Args:
        path: A file that `molscatter train --out` or `Model.save` wrote; or `"organic"`, which is
            the shipped model unless a file has that name.

    Returns:
        A `Model`; or a `DensityModel`, if it was trained on `electron_density`.

    Raises:
        MolscatterError: If the file is missing or damaged, or is from a newer molscatter.
    """
    path = Path(path).expanduser()
    if str(path) == ORGANIC and not path.is_file():
        path = ORGANIC_PATH
    if not path.is_file():
        raise MolscatterError(
            f"{path}: no such model; `molscatter train --out MODEL` saves one, or use {ORGANIC}"
        )
    path.open("rb").close()  # a file that may not be read is not a damaged one
    if not is_model(path):
        raise MolscatterError(
            f"{path}: not a whole molscatter model; `molscatter train --out` saves one"
        )
    try:
        header, arrays = read_archive(path)
        header = upgraded_header(header, arrays)
        if header["model"] == OPERATOR:
            return DensityModel.restore(header, arrays)
        return _model_from(header, arrays)
    except MolscatterError as error:
        raise MolscatterError(f"{path}: {error}") from None
    except DAMAGE as error:
        raise MolscatterError(f"{path}: the model is damaged ({error})") from None


@cache
def shipped_model() -> Model:
    return load_model(ORGANIC_PATH)


def _model_from(header: Header, arrays: State) -> Model:
    descriptor = descriptor_from(header["features"])
    geometries = header["geometries"] | {"origins": tuple(header["geometries"]["origins"])}
    inner = header.get("from_smiles")
    return Model(
        target=Target(**header["target"]),
        preset=header["preset"],
        predictor=Predictor.restore(header, under("regressor.", arrays), descriptor),
        composition=Composition.restore(header["composition"]),
        geometries=Geometries(**geometries),
        uncertainty=Uncertainty.restore(header, arrays),
        base=_base_from(header.get("base"), under("base.", arrays)),
        densities=_densities_from(header.get("densities"), under("operator.", arrays)),
        mae=header.get("mae"),
        from_smiles=_model_from(inner, under("from_smiles.", arrays)) if inner else None,
    )


def _base_from(header: Header | None, arrays: State) -> Base | None:
    if header is None:
        return None
    fields = dict(header)
    return BASES[fields.pop("kind")].restore(fields, arrays)


def _densities_from(header: Header | None, arrays: State) -> DensitySource | None:
    return DENSITY_SOURCES[header["kind"]].restore(header, arrays) if header else None
