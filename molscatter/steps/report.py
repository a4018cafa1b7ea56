"""Draw the report of a training run from the store."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from molscatter.errors import MolscatterError, unknown
from molscatter.models.densities.sources import LearnedDensities
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.property_name import EVERY_SOURCE, PropertyName
from molscatter.output.files import replacing
from molscatter.reports import render
from molscatter.reports.drawings import drawing
from molscatter.reports.figures import MAX_NAME, Contents, Figures, held_out_figures, worst_rows
from molscatter.reports.records import DataSet, FailureGroup, RunSummary, SourceSummary, Untested
from molscatter.steps.compare import latest_comparison
from molscatter.steps.densities import is_density
from molscatter.steps.label_changes import LABELLED, label_changes, labelled_ids
from molscatter.steps.runs import RunRecord, SuspectLabel, evaluation_of
from molscatter.steps.slices import density_slice
from molscatter.storage.records import Ids, Run, Source
from molscatter.storage.store import Store

# These bound the size of the page.
MAX_RUNS = 500
MAX_CAUSES = 200
MAX_SUSPECTS = 200
MAX_ORIGINS = 10
EXAMPLES = 8
MAX_EXAMPLE = 100  # characters


@dataclass(frozen=True)
class Report:
    """One report in its three forms.

    Attributes:
        figures: Its numbers, as JSON holds them. The manual lists the keys.
        html: The page.
        markdown: A summary.
    """

    figures: Figures
    html: str
    markdown: str

    def save(self, store: Store, out: Path | None = None) -> Path:
        """Write the page to `out`; or to the store's folder, with its JSON and its Markdown."""
        page = out or store.path / "report.html"
        texts = {page: self.html}
        if out is None:
            texts[page.with_suffix(".json")] = json.dumps(self.figures, indent=1)
            texts[page.with_suffix(".md")] = self.markdown
        for path, text in texts.items():
            with (store.receipts.replacing if out else replacing)(path) as draft:
                draft.write_text(text, encoding="utf-8")
        return page


def report(
    store: Store, target: str | None = None, out: Path | None = None, *, force: bool = False
) -> Path:
    """Write the page of a target's current model, and return its path.

    Args:
        store: Where the run is.
        target: By default, the one whose model was made current last.
        out: An HTML file. By default, `report.html` in the store's folder.
        force: Whether to replace a file that is no earlier report.
    """
    if out:
        store.receipts.check(out, force=force)
    return build_report(store, target).save(store, out)


def build_report(store: Store, target: str | None = None) -> Report:
    """As `report`, but nothing is written."""
    store = store.require_molecules().frozen()
    run = _chosen_run(store, target)
    record = RunRecord.of(run)
    history = [other for other in store.runs() if other.target == run.target]
    current = store.current_runs().get(run.target)
    numbered = list(enumerate(history, start=1))
    sources = _sources(store, run.target)
    failures = _failures(store)
    comparison = latest_comparison(store, history)

    held_out = None
    worst: list[Molecule] = []
    evaluation = evaluation_of(run)
    molecules = store.including_removed().molecules  # some may have been removed since
    if evaluation is not None:
        worst = list(molecules(evaluation.ids[worst_rows(evaluation)]))
        contents = Contents.of(molecules(evaluation.ids))
        held_out = held_out_figures(evaluation, contents=contents, worst=worst, unit=record.unit)
    figures = _as_json(
        target=_short_name(store, run.target),
        unit=record.unit,
        run=_summary(run, number=history.index(run) + 1, current=current),
        label_changes=label_changes(store, run),
        data_set=_data_set(store, run.target, sources=sources, failures=failures),
        held_out=held_out,
        untested=_untested(store, run, tested=evaluation.ids) if evaluation else [],
        suspects=_suspects(record),
        comparison=comparison.candidates,
        outdated_comparison=comparison.outdated,
        failures=failures[:MAX_CAUSES],
        runs=[_summary(other, number=n, current=current) for n, other in numbered[-MAX_RUNS:]],
    )
    page = render.html(
        figures,
        evaluation=evaluation,
        molecules=molecules,
        drawings=[drawing(molecule) for molecule in worst],
        density=density_slice(store, tuple(source.name for source in sources)),
    )
    return Report(figures=figures, html=page, markdown=render.markdown(figures))


def _as_json(**parts: object) -> Figures:
    """JSON has no infinity, so an interval from very few molecules becomes null."""
    figures: Figures = json.loads(json.dumps(parts, default=asdict), parse_constant=lambda _: None)
    return figures


def _chosen_run(store: Store, target: str | None) -> Run:
    """A target that was only compared has no current model, and gets its last run."""
    runs, current = store.runs(), store.current_runs()
    if not runs:
        raise MolscatterError(f"the store {store.path} has no model yet; run `molscatter train`")
    if target is None:
        return list(current.values())[-1] if current else runs[-1]
    by_target = {run.target: run for run in runs} | current
    if target in by_target:
        return by_target[target]
    # A name that several targets share stands for the one that was made current last.
    names = {_short_name(store, name): name for name in [*by_target, *current]}
    wanted = names.get(target) or store.resolve(target).qualified
    if wanted not in by_target:
        raise unknown("trained target", target, names)
    return by_target[wanted]


def _short_name(store: Store, target: str) -> str:
    if is_density(target):
        return PropertyName.parse(target).column
    return next((known.name for known in store.properties() if known.qualified == target), target)


def _sources(store: Store, target: str) -> list[Source]:
    """Those of the target, even if their values were removed."""
    name = PropertyName.parse(target)
    if name.source == EVERY_SOURCE:
        return [source for source in store.sources() if source.counts.get(name.column)]
    return [source for source in store.sources() if source.name in (name.source, *name.sources)]


def _summary(run: Run, *, number: int, current: Run | None) -> RunSummary:
    record = RunRecord.of(run)
    return RunSummary(
        key=run.key,
        number=number,
        time=run.time,
        current=run == current,
        model=record.model,
        preset=record.preset,
        delta=record.request.delta,
        trained_on=record.n - len(record.suspects),
        n=record.tested,
        mae=record.scores.mae if record.scores else None,
        baseline_mae=record.scores.baseline_mae if record.scores else None,
        smiles_mae=record.smiles_mae,
        force_mae=record.force_mae,
        started_from=record.started_from and Path(record.started_from).name,
        scratch_mae=record.scratch_mae,
        suspects=len(record.suspects),
        folds=record.folds,
        split=_split(record),
        versions=record.versions,
    )


def _split(record: RunRecord) -> str:
    asked = record.request.folds
    if isinstance(asked, str) and not asked.isdecimal():
        return f"each of the {record.folds} folds in the column “{asked}”, in turn"
    if record.folds > 1:
        return f"each of {record.folds} random folds, in turn"
    return "one random test set" if record.folds else "none"


def _suspects(record: RunRecord) -> list[SuspectLabel]:
    """Those furthest from what the others suggest come first."""
    ranked = sorted(record.suspects, key=lambda label: -abs(label.value - label.expected))
    return [replace(label, name=label.name[:MAX_NAME]) for label in ranked[:MAX_SUSPECTS]]


def _untested(store: Store, run: Run, *, tested: Ids) -> list[Untested]:
    record, ids = RunRecord.of(run), run.arrays["ids"]
    suspects = np.array([label.id for label in record.suspects], np.int64)
    if record.folds == 1:
        reason = "kept for training"
    else:
        reason = "whose element, charge or spin no other fold has"
        if record.descriptor and record.descriptor.get("density") == LearnedDensities.kind:
            reason += ", or that the density operator was trained on"
    labelled = run.arrays.get(LABELLED, labelled_ids(store, run.target))
    groups = {
        reason: np.setdiff1d(ids, np.union1d(tested, suspects)),
        "with a suspect label": suspects,
        "outside this run": np.setdiff1d(labelled, np.union1d(ids, tested)),
    }
    return [
        Untested(n=len(group), reason=reason, names=_examples(store, group))
        for reason, group in groups.items()
        if len(group)
    ]


def _examples(store: Store, ids: Ids) -> list[str]:
    molecules = store.including_removed().molecules(ids[:EXAMPLES])
    return [molecule.name[:MAX_EXAMPLE] or molecule.formula for molecule in molecules]


def _data_set(
    store: Store, target: str, *, sources: list[Source], failures: list[FailureGroup]
) -> DataSet:
    ids = labelled_ids(store, target)
    return DataSet(
        molecules=len(store),
        with_target=len(ids),
        failed=sum(group.n for group in failures),
        geometries=dict(Counter(store.column("geometry", ids).tolist()).most_common(MAX_ORIGINS)),
        sources=[_source(source) for source in sources],
    )


def _source(source: Source) -> SourceSummary:
    """Without the folders, since a report gets passed on."""
    files = [Path(file).name for file in source.files]
    if len(files) > EXAMPLES:
        files[EXAMPLES:] = [f"{len(files) - EXAMPLES} more"]
    settings = {key: value for key, value in source.settings.items() if key != "kind"}
    return SourceSummary(name=source.name, settings=settings, files=files)


def _failures(store: Store) -> list[FailureGroup]:
    """Grouped by method and cause, the commonest first."""
    failures = store.failures(logs=False)
    ids = np.array([failure.id for failure in failures], np.int64)
    groups = defaultdict(list)
    for failure, name in zip(failures, store.column("name", ids).tolist(), strict=True):
        groups[failure.method, failure.cause[:MAX_NAME]].append(name[:MAX_EXAMPLE])
    return [
        FailureGroup(method=method, cause=cause, n=len(names), names=names[:EXAMPLES])
        for (method, cause), names in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
