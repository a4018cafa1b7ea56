"""Train a model on the store's molecules, measure it, and keep the run."""

from pathlib import Path

from numpy.typing import ArrayLike

from molscatter.errors import MolscatterError
from molscatter.features.presets import DEFAULT_PRESET, find_preset
from molscatter.models.archive import check_model_path
from molscatter.models.training.fitting import check_model
from molscatter.molecules.quantity import ATOMIZATION_ENERGY
from molscatter.output.progress import say
from molscatter.steps.densities import is_density
from molscatter.steps.runs import TrainingRequest, TrainingResult, export_model, keep
from molscatter.steps.train_density import DensityTraining
from molscatter.steps.train_property import PropertyTraining
from molscatter.storage.store import Store

SUSPECTS_NAMED = 20


def train(
    store: Store,
    target: str = ATOMIZATION_ENERGY,
    *,
    preset: str | None = None,
    model: str | None = None,
    folds: int | str | None = None,
    engine: str = "torch",
    extensive: bool | None = None,
    delta: str | None = None,
    smiles: bool = True,
    from_scratch: bool = False,
    start: str | None = None,
    ids: ArrayLike | None = None,
    promote: bool = True,
    out: Path | None = None,
    force: bool = False,
) -> TrainingResult:
    """Fit a model to all the labels, and measure it on held-out ones.

    A run with the same data and settings is reused.

    Args:
        store: Where the molecules are, and the run goes.
        target: A property, or `electron_density`.
        preset: The features.
        model: The regressor. By default, the best for the data.
        folds: A count, 0 for no test, or a stored column.
        engine: What computes the features: `torch` or `kymatio`.
        extensive: Whether the property adds up over atoms. By default, as its values suggest.
        delta: A label method, a source or a property, whose value the model learns to correct.
        smiles: Whether to also learn from geometries built from SMILES, if these are not such.
        from_scratch: Whether to do without `organic`.
        start: The file of another potential, to take the place of `organic`.
        ids: Limits the molecules.
        promote: Whether the model becomes the target's current one.
        out: A file for the model. An earlier model there is replaced.
        force: Whether to replace any other file too.
    """
    request = TrainingRequest(
        target=target,
        preset=preset,
        model=model,
        folds=folds,
        engine=engine,
        extensive=extensive,
        delta=delta,
        smiles=smiles,
        from_scratch=from_scratch,
        start=start,
    )
    check_training(request, out=out, force=force)
    store.require_molecules()
    training = (DensityTraining if is_density(target) else PropertyTraining)(store, request, ids)
    run = store.run(training.key)
    if run:
        result = TrainingResult.of(run)
        if out:
            export_model(run, out)
    else:
        result = keep(store, training.run(), out)
    name_suspects(result)
    is_latest = list(store.current_runs().values())[-1:] == [result.run]
    if promote and result.run and not is_latest:
        try:
            store.make_current(result.run)
        except OSError as error:
            say(f"the store could not make this model the current one ({error.strerror})")
    return result


def check_training(
    request: TrainingRequest, *, out: Path | None = None, force: bool = False
) -> None:
    """Refuse what is wrong whatever the data, before any work is done."""
    descriptor = find_preset(request.preset or DEFAULT_PRESET, request.engine)
    if is_density(request.target) and (
        request.preset or request.model or request.delta or request.start
    ):
        raise MolscatterError(
            f"{request.target} is learned by the operator, with no preset, model, delta or start"
        )
    if request.model:
        check_model(request.model, descriptor)
    if out:
        check_model_path(out, force=force)


def name_suspects(result: TrainingResult) -> None:
    suspects = result.record.suspects
    for suspect in suspects[:SUSPECTS_NAMED]:
        say(
            f"left out: molecule {suspect.name!r} (id {suspect.id}) has the label "
            f"{suspect.value:.6g}, and the others suggest {suspect.expected:.6g}"
        )
    if len(suspects) > SUSPECTS_NAMED:
        say(f"left out: {len(suspects) - SUSPECTS_NAMED} more such labels; --json lists them all")
    if suspects:
        say("correct a label with `molscatter add --replace`, or drop it with `molscatter remove`")
