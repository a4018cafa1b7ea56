"""Training runs as the store keeps them."""

import hashlib
import json
import shutil
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.models.densities.model import OPERATOR, DensityModel
from molscatter.models.file import save_model
from molscatter.models.model import Model
from molscatter.models.validation.evaluation import Evaluation
from molscatter.output.files import replacing
from molscatter.storage.records import Run, versions_of
from molscatter.storage.segment import Arrays
from molscatter.storage.store import Store


def run_key(settings: object, *arrays: NDArray[Any]) -> str:
    digest = hashlib.blake2b(json.dumps(settings, sort_keys=True).encode(), digest_size=8)
    for array in arrays:
        digest.update(len(array).to_bytes(8) + array.tobytes())
    return digest.hexdigest()


def keep_run(
    store: Store, key: str, record: dict[str, Any], arrays: Arrays, model: Model | DensityModel
) -> Run:
    with TemporaryDirectory() as folder:
        save_model(model, path := Path(folder, "model"))
        record = record | {"versions": versions_of("torch", "numpy")}
        return store.add_run(key, record["request"]["target"], record, arrays, path)


def export_model(run: Run, out: Path) -> None:
    with replacing(out) as draft:
        shutil.copyfile(run.model_path, draft)


def describe_run(run: Run) -> str:
    record = run.record
    text = f"{record['model']} on {record['preset']}, for {run.target} of {record['n']} molecules"
    if scores := record.get("scores"):
        text += ": held-out MAE {mae:.3g}, RMSE {rmse:.3g} {unit}".format(
            **record, **scores
        ).rstrip()
        plain = "the free atoms" if record["model"] == OPERATOR else "the composition"
        plain += " and the base value" * bool(record["request"].get("delta"))
        text += f" (from {plain} alone, MAE {scores['baseline_mae']:.3g})"
    return text


def evaluation_of(run: Run) -> Evaluation | None:
    """None if the run tested nothing, or is an operator's."""
    if "curves" not in run.record:
        return None
    arrays: dict[str, Any] = {
        k.removeprefix("test_"): a for k, a in run.arrays.items() if k.startswith("test_")
    }
    return Evaluation(**arrays, **run.record["curves"][0])


def stored_evaluation(evaluation: Evaluation, record: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Returns the evaluation's arrays, and puts the rest of it in the record."""
    parts = {field.name: getattr(evaluation, field.name) for field in fields(evaluation)}
    record["curves"] = [{k: v for k, v in parts.items() if not isinstance(v, np.ndarray)}]
    return {f"test_{k}": v for k, v in parts.items() if isinstance(v, np.ndarray)}
