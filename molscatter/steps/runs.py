"""Training runs: what was asked, what was measured, and keeping both with the model."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.models.densities.model import OPERATOR, DensityModel
from molscatter.models.model import Model
from molscatter.models.validation.evaluation import ARRAYS, Evaluation, Scores
from molscatter.molecules.quantity import ATOMIZATION_ENERGY
from molscatter.output.files import replacing
from molscatter.output.progress import say
from molscatter.storage.records import Run, versions_of
from molscatter.storage.store import Store


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """The options of `train` that decide its model. None stands for the default."""

    target: str = ATOMIZATION_ENERGY
    preset: str | None = None
    model: str | None = None
    folds: int | str | None = None
    engine: str = "torch"
    extensive: bool | None = None
    delta: str | None = None
    smiles: bool = True
    from_scratch: bool = False
    start: str | None = None


@dataclass(frozen=True)
class SuspectLabel:
    """A label that the others contradict. It was neither trained nor tested on."""

    id: int
    name: str
    value: float
    expected: float


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What a store keeps of a run as JSON. The field names are part of the store's format."""

    request: TrainingRequest
    """With the target and the base spelled `column@source`."""
    model: str
    preset: str
    parameters: dict[str, Any]
    """The regressor's, with the version of its algorithm."""
    descriptor: dict[str, Any] | None = None
    features: str | None = None
    """The key of the stored features that it read."""
    training_version: int = 1
    unit: str
    extensive: bool | None = None
    n: int
    """The molecules that it was trained on."""
    folds: int
    tested: int = 0
    split: str | None = None
    """A key of the labels and the test sets. Runs that share it can be compared."""
    scores: Scores | None = None
    smiles_mae: float | None = None
    """The held-out error on geometries that are built from SMILES."""
    force_mae: float | None = None
    """That of the force components, in the target's unit per Å."""
    started_from: str | None = None
    """The potential that it started from, such as `organic`."""
    scratch_mae: float | None = None
    """Its regressor's own held-out error without that potential."""
    suspects: tuple[SuspectLabel, ...] = ()
    terms: int | None = None
    seconds: float
    seconds_to_predict: float | None = None
    curves: list[dict[str, Any]] = field(default_factory=list)
    """One entry, if it was tested: the parts of its `Evaluation` that are no arrays."""
    versions: dict[str, str] = field(default_factory=lambda: versions_of("torch", "numpy"))

    @classmethod
    def of(cls, run: Run) -> Self:
        known = {each.name for each in fields(cls)}
        values = {name: value for name, value in run.record.items() if name in known}
        values["request"] = TrainingRequest(**values["request"])
        values["scores"] = Scores(**values["scores"]) if values.get("scores") else None
        values["suspects"] = tuple(SuspectLabel(**each) for each in values.get("suspects", ()))
        return cls(**values)

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def is_operator(self) -> bool:
        return self.model == OPERATOR

    def __str__(self) -> str:
        text = f"{self.model} on {self.preset}, for {self.request.target} of {self.n} molecules"
        if self.started_from:
            text += f", starting from {self.started_from}"
        if self.scores:
            plain = "the free atoms" if self.is_operator else "the composition"
            if self.request.delta:
                plain += " and the base value"
            elif self.started_from and not self.force_mae:
                plain += f" and {self.started_from}"
            errors = f"MAE {self.scores.mae:.3g}, RMSE {self.scores.rmse:.3g} {self.unit}".rstrip()
            text += f": held-out {errors} (from {plain} alone, MAE {self.scores.baseline_mae:.3g})"
        if self.force_mae is not None:
            text += f"; forces, MAE {self.force_mae:.3g} {self.unit}/Å"
        if self.smiles_mae is not None:
            text += f"; from SMILES, MAE {self.smiles_mae:.3g}"
        return text


@dataclass(frozen=True)
class Trained:
    """A finished training that is not yet in any file."""

    key: str
    record: RunRecord
    arrays: Mapping[str, NDArray[Any]]
    model: Model | DensityModel


@dataclass(frozen=True)
class TrainingResult:
    """What `train` returns.

    Attributes:
        record: Its settings and errors.
        model_path: The model's file in the store; or `out`, if the store could not take it.
        run: The store's entry, if it could.
    """

    record: RunRecord
    model_path: Path
    run: Run | None

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(record=RunRecord.of(run), model_path=run.model_path, run=run)

    @property
    def target(self) -> str:
        """As `column@source`."""
        return self.record.request.target

    def stored(self) -> Run:
        """`run`, for callers that cannot go on without it."""
        if self.run is None:
            raise MolscatterError(f"the store lacks the model that was saved as {self.model_path}")
        return self.run


def run_key(settings: object, *arrays: NDArray[Any], more: Iterable[NDArray[Any]] = ()) -> str:
    digest = hashlib.blake2b(json.dumps(settings, sort_keys=True).encode(), digest_size=8)
    for array in chain(arrays, more):
        digest.update(len(array).to_bytes(8) + array.tobytes())
    return digest.hexdigest()


def keep(store: Store, trained: Trained, out: Path | None) -> TrainingResult:
    """Put the model in the store, and in `out`, which was checked before the training.

    Whichever of the two fails, the model is saved somewhere, and the user is told where.
    """
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model")
            trained.model.save(path)
            record = trained.record
            run = store.add_run(
                trained.key, record.request.target, record.as_json(), trained.arrays, path
            )
    except (OSError, MolscatterError) as error:
        cause = f"the store could not keep the run ({error})"
        if out and _saves(trained.model, out):
            say(f"{cause}; the model is in {out} alone")
            return TrainingResult(record=trained.record, model_path=out, run=None)
        raise MolscatterError(f"{cause}; the model is in {_rescued(trained.model)}") from None
    if out:
        export_model(run, out)
    return TrainingResult.of(run)


def export_model(run: Run, out: Path) -> None:
    try:
        with replacing(out) as draft:
            shutil.copyfile(run.model_path, draft)
    except OSError as error:
        raise MolscatterError(
            f"cannot write {out} ({error.strerror}); the model is in {run.model_path}"
        ) from None


def evaluation_of(run: Run) -> Evaluation | None:
    """None if the run tested nothing, or is an operator's."""
    curves = RunRecord.of(run).curves
    if not curves:
        return None
    arrays: dict[str, Any] = {name: run.arrays[f"test_{name}"] for name in ARRAYS}
    return Evaluation(**arrays, **curves[0])


def evaluation_arrays(evaluation: Evaluation) -> dict[str, NDArray[Any]]:
    return {f"test_{name}": getattr(evaluation, name) for name in ARRAYS}


def evaluation_curves(evaluation: Evaluation) -> list[dict[str, Any]]:
    return [{name: value for name, value in vars(evaluation).items() if name not in ARRAYS}]


def id_arrays(trained_on: NDArray[np.int64], requested: Any) -> dict[str, NDArray[Any]]:
    """The ids that a run was trained on, and those that it was limited to, if it was."""
    if requested is None:
        return {"ids": trained_on}
    return {"ids": trained_on, "requested_ids": np.asarray(requested)}


def _saves(model: Model | DensityModel, path: Path) -> bool:
    try:
        model.save(path, force=True)
    except (OSError, MolscatterError):
        return False
    return True


def _rescued(model: Model | DensityModel) -> Path:
    """Saves it in a new folder, wherever one can be made."""
    for parent in (None, Path.cwd(), Path.home()):
        try:
            path = Path(mkdtemp(prefix="molscatter-", dir=parent), "rescued.model")
        except OSError:
            continue
        if _saves(model, path):
            return path
        path.parent.rmdir()
    raise MolscatterError("neither the store nor any other folder could take the model")
