"""Draw the report of a training run from the store."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.property_name import PropertyName
from molscatter.output.files import replacing
from molscatter.reports import render
from molscatter.reports.drawings import drawing
from molscatter.reports.figures import Contents, Figures, held_out_figures, worst_rows
from molscatter.reports.points import packed_points
from molscatter.steps.compare import latest_comparison, picture
from molscatter.steps.densities import is_density
from molscatter.steps.runs import RunRecord, evaluation_of
from molscatter.steps.slices import density_slice
from molscatter.storage.densities import density_source, with_density
from molscatter.storage.records import Ids, Run, Source
from molscatter.storage.store import Store

MAX_RUNS = 500
MAX_CAUSES = 200
EXAMPLES = 8


@dataclass(frozen=True)
class Report:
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
    """Write the page of the target's current model, and return its path."""
    if out:
        store.receipts.check(out, force=force)
    return build_report(store, target).save(store, out)


def build_report(store: Store, target: str | None = None) -> Report:
    """Of the target's current model; without a target, of the one that was trained last."""
    store = store.require_molecules().frozen()
    run = _chosen_run(store, target)
    record = RunRecord.of(run)
    name, sources, ids = _subject(store, run.target)
    history = [other for other in store.runs() if other.target == run.target]
    failures = _failures(store)
    held_out, points, worst = None, None, []
    evaluation = evaluation_of(run)
    if evaluation is not None:
        molecules = store.including_removed().molecules  # some may have been removed since
        worst = list(molecules(evaluation.ids[worst_rows(evaluation)]))
        contents = Contents.of(molecules(evaluation.ids))
        held_out = held_out_figures(evaluation, contents, worst, record.unit)
        points = packed_points(evaluation, molecules)
    comparison = latest_comparison(history)
    figures = {
        "target": name,
        "unit": record.unit,
        "run": _summary(run) | {"split": _split(record), "versions": record.versions},
        "data_set": {
            "molecules": len(store),
            "with_target": len(ids),
            "failed": sum(group["n"] for group in failures),
            "geometries": dict(Counter(store.column("geometry", ids).tolist()).most_common(10)),
            "sources": [_source(s) for s in store.sources() if s.name in sources],
        },
        "held_out": held_out,
        "comparison": [asdict(candidate) for candidate in comparison],
        "failures": failures[:MAX_CAUSES],
        "runs": [
            _summary(other) | {"number": number}
            for number, other in list(enumerate(history, 1))[-MAX_RUNS:]
        ],
    }
    # JSON has no NaN or infinity, and an interval from very few molecules is infinite.
    figures = json.loads(json.dumps(figures), parse_constant=lambda _: None)
    pictures = {"density": density_slice(store, sources), "comparison": None}
    if comparison:
        from molscatter.reports.pictures import data_url

        pictures["comparison"] = {"image": data_url(picture(comparison))}
    page = render.html(figures, points, [drawing(molecule) for molecule in worst], pictures)
    return Report(figures, page, render.markdown(figures))


def _subject(store: Store, target: str) -> tuple[str, tuple[str, ...], Ids]:
    """The target's name, its sources, and the molecules that have it."""
    if is_density(target):
        name, source = PropertyName.parse(target)
        return name, (source,), with_density(store, density_source(store, source))
    known = store.resolve(target)
    return known.name, known.sources, store.values(target)[0]


def _chosen_run(store: Store, target: str | None) -> Run:
    latest = {run.target: run for run in store.runs()}
    if not latest:
        raise MolscatterError(f"the store {store.path} has no model yet; run `molscatter train`")
    if target is None:
        target = store.runs()[-1].target
    elif target not in latest:
        names = {_subject(store, name)[0]: name for name in latest}
        wanted = names.get(target) or store.resolve(target).qualified
        if wanted not in latest:
            raise unknown("trained target", target, names)
        target = wanted
    return store.current_runs().get(target, latest[target])


def _summary(run: Run) -> Figures:
    record = RunRecord.of(run)
    return {
        "key": run.key,
        "time": run.time,
        "model": record.model,
        "preset": record.preset,
        "delta": record.request.delta,
        "trained_on": record.n,
        "n": record.tested,
        "mae": record.scores and record.scores.mae,
        "baseline_mae": record.scores and record.scores.baseline_mae,
        "smiles_mae": record.smiles_mae,
        "suspects": len(record.suspects),
    }


def _split(record: RunRecord) -> str:
    asked = record.request.folds
    if isinstance(asked, str) and not asked.isdecimal():
        return f"each of the {record.folds} folds in the column “{asked}”, in turn"
    if record.folds > 1:
        return f"each of {record.folds} random folds, in turn"
    return "one random test set" if record.folds else "none"


def _source(source: Source) -> Figures:
    """Without the folders, since a report gets passed on."""
    files = [Path(file).name for file in source.files]
    if len(files) > EXAMPLES:
        files[EXAMPLES:] = [f"{len(files) - EXAMPLES} more"]
    settings = {key: value for key, value in source.settings.items() if key != "kind"}
    return {"name": source.name, "settings": settings, "files": files}


def _failures(store: Store) -> list[Figures]:
    """Grouped by method and cause, the commonest first."""
    failures = store.failures(logs=False)
    ids = np.array([failure.id for failure in failures], np.int64)
    groups = defaultdict(list)
    for failure, name in zip(failures, store.column("name", ids).tolist(), strict=True):
        groups[failure.method, failure.cause[:300]].append(name[:100])
    return [
        {"method": method, "cause": cause, "n": len(names), "names": names[:EXAMPLES]}
        for (method, cause), names in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
