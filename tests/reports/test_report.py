"""What the report says, and of which run."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from ase.collections import g2
from typer.testing import CliRunner

from molscatter.cli import app
from molscatter.errors import MolscatterError
from molscatter.models.validation.evaluation import Evaluation
from molscatter.molecules.molecule import MMFF94, Molecule
from molscatter.reports.figures import Contents, held_out_figures
from molscatter.steps import train_property
from molscatter.steps.compare import compare
from molscatter.steps.label_changes import label_changes
from molscatter.steps.report import build_report, report
from molscatter.steps.runs import RunRecord
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.reports.samples import ENERGY, QUANTITIES, molecules
from tests.samples import dataset

MOLECULES = molecules("<script>|")
QUICK = {"model": "ridge", "folds": 2, "smiles": False}
UNCHANGED = {"added": 0, "replaced": 0, "removed": 0}


def add(store, given, **options):
    store.add(given, source="lab", quantities=QUANTITIES, **options)


def corrected(molecule):
    return replace(molecule, properties={ENERGY: molecule.properties[ENERGY] + 1})


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("report") / "store")
    add(store, MOLECULES[:-3])
    compare(store, ["readout:ridge", "readout:pls"], folds=2)
    return store


@pytest.fixture
def store(compared, tmp_path):
    return Store(shutil.copytree(compared.path, tmp_path / "store"))


def test_a_target_that_was_only_compared_has_no_current_model(store):
    built = build_report(store)
    assert "has no current model" in built.html and "has no current model" in built.markdown
    train(store, **QUICK)
    built = build_report(store)
    assert "no current model" not in built.html + built.markdown
    assert [run["current"] for run in built.figures["runs"]] == [True, False]
    assert "labels have changed" not in built.html + built.markdown


def test_the_model_that_was_made_current_last_is_shown(store):
    first = train(store, **QUICK).run
    other = train(store, "span", **QUICK, promote=False).run  # as `compare` does
    assert build_report(store).figures["run"]["key"] == first.key
    train(store, "span", **QUICK)
    assert build_report(store).figures["run"]["key"] == other.key
    train(store, **QUICK)
    assert build_report(store).figures["run"]["key"] == first.key


def test_a_comparison_on_other_labels_is_left_out(store):
    assert len(build_report(store).figures["comparison"]) == 2
    add(store, MOLECULES[-3:])
    train(store, **QUICK)
    built = build_report(store)
    assert (built.figures["comparison"], built.figures["label_changes"]) == ([], UNCHANGED)
    assert "Run <code>molscatter compare</code> again" in built.html
    store.remove_molecules([molecule.id for molecule in MOLECULES[-3:]])
    assert len(build_report(store).figures["comparison"]) == 2


@pytest.mark.parametrize("keeps_labels", [True, False], ids=["today's run", "0.1.0's run"])
def test_changed_labels_are_counted(keeps_labels, tmp_path, monkeypatch):
    if not keeps_labels:
        monkeypatch.setattr(train_property, "label_arrays", lambda *_, **__: {})
    store = Store(tmp_path / "store")
    add(store, MOLECULES[:12])
    train(store, **QUICK)
    store.remove_values(name="span")
    assert build_report(store).figures["label_changes"] == UNCHANGED

    add(store, [corrected(MOLECULES[0])], replace=True)
    store.remove_molecules([MOLECULES[1].id])
    store.remove_values(name=ENERGY, ids=[MOLECULES[2].id])
    add(store, MOLECULES[-3:])
    built = build_report(store)
    assert "3 added, 1 replaced, 2 removed" in built.html
    assert "3 added, 1 replaced, 2 removed" in built.markdown
    store.undo(2)
    assert build_report(store).figures["label_changes"]["replaced"] == 0
    store.remove_values(name=ENERGY)
    assert build_report(store).figures["label_changes"] == UNCHANGED | {"removed": 12}


def test_a_replaced_base_value_or_force_is_a_replaced_label(tmp_path):
    def frame(molecule, base=0.0, force=1.0):
        values = {ENERGY: molecule.properties[ENERGY], "cheap": molecule.properties["span"] + base}
        forces = {"forces": force * (molecule.positions - molecule.positions.mean(axis=0))}
        return replace(molecule, properties=values, forces=forces)

    store = Store(tmp_path / "store")
    quantities = {ENERGY: replace(QUANTITIES[ENERGY], forces="forces"), "cheap": QUANTITIES[ENERGY]}
    store.add(map(frame, MOLECULES[:6]), source="lab", quantities=quantities)
    runs = [
        train(store, model="ridge", folds=0, smiles=False, delta=delta).run
        for delta in (None, "cheap")
    ]
    changed = [frame(MOLECULES[0], base=1), frame(MOLECULES[1], base=1)]
    changed.append(frame(MOLECULES[2], force=2))
    store.add(changed, source="lab", quantities=quantities, replace=True)
    assert [label_changes(store, run).replaced for run in runs] == [1, 2]


def test_every_form_has_the_error_from_smiles_and_the_suspect_labels(tmp_path):
    structures, energies = dataset(copies=2)
    energies[np.argmin(energies)] = 0
    given = [
        Molecule(a.numbers, a.positions, name=f"<i>|{a.info['name']}", properties={ENERGY: energy})
        for a, energy in zip(structures, energies, strict=True)
    ]
    given[::2] = [replace(molecule, geometry=MMFF94) for molecule in given[::2]]
    store = Store(tmp_path / "store")
    add(store, given)
    record = train(store, model="ridge", folds=2).record
    path = report(store)
    figures = json.loads(path.with_suffix(".json").read_text())
    page, summary = (path.with_suffix(s).read_text(encoding="utf-8") for s in (".html", ".md"))

    assert figures["held_out"]["mae"] == record.scores.mae
    assert f"**{record.scores.mae:.3g}" in summary
    assert f"from SMILES | {record.smiles_mae:.3g}" in summary
    assert f"MAE from SMILES</span><b>{record.smiles_mae:.3g}" in page
    (wrong,) = (molecule for molecule in given if molecule.properties[ENERGY] == 0)
    assert [(label["id"], label["value"]) for label in figures["suspects"]] == [(wrong.id, 0)]
    assert str(wrong.id) in page and rf"\<i\>\|{wrong.name[4:]} | {wrong.id} | 0" in summary
    assert figures["held_out"]["n"] + sum(group["n"] for group in figures["untested"]) == len(given)
    assert "Not tested: 1 molecule with a suspect label" in summary


def test_every_form_has_the_gain_from_the_shipped_model(store, monkeypatch):
    read, gain = RunRecord.of, {"started_from": "organic", "scratch_mae": 123.0}
    monkeypatch.setattr(RunRecord, "of", lambda run: replace(read(run), **gain))
    built = build_report(store)
    assert gain.items() <= built.figures["run"].items()
    assert "MAE without organic</span><b>123" in built.html
    assert "error without organic | 123" in built.markdown


def test_a_run_without_a_test_says_so(store, tmp_path):
    train(store, "span", model="ridge", folds=0, smiles=False)
    out = tmp_path / "span.html"
    arguments = ["report", "--store", str(store.path), "--target", "span", "--out", str(out)]
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, result.stdout) == (0, f"{out}\n")
    assert "--folds 0" in result.stderr
    assert "its error is unknown" in out.read_text(encoding="utf-8")


def test_what_cannot_be_reported_is_named(store, tmp_path):
    with pytest.raises(MolscatterError, match="unknown property 'spam'"):
        report(store, "spam")
    untrained = Store(tmp_path / "untrained")
    with pytest.raises(MolscatterError, match="no molecules"):
        report(untrained)
    untrained.add(molecules("m"))
    with pytest.raises(MolscatterError, match="no model yet"):
        report(untrained)


def test_figures_by_hand():
    water, methane = (Molecule(g2[name].numbers, g2[name].positions) for name in ("H2O", "CH4"))
    arrays = np.array([[0, 0, 10], [0.5, -2, 14], [10, 20, 40], [1, 1, 5]])
    shares = {"channel": {str(index): index / 105 for index in range(15)}}
    composition = Contents.of([water, water, methane])
    figures = held_out_figures(
        Evaluation(np.arange(3), *arrays, importance=shares),
        contents=composition,
        worst=[methane, water, water],
        unit="kcal/mol",
    )
    assert figures["by_size"] == [
        {"atoms": 3, "n": 2, "mae": 1.25, "baseline_mae": 15},
        {"atoms": 5, "n": 1, "mae": 4, "baseline_mae": 30},
    ]
    assert [(row["element"], row["n"]) for row in figures["by_element"]] == [
        ("H", 3), ("C", 1), ("O", 2)
    ]  # fmt: skip
    assert [*figures["importance"]["channel"].items()][-2:] == [
        ("3", 3 / 105),
        ("3 others", pytest.approx(3 / 105)),
    ]
    assert [row["error"] for row in figures["worst"]] == [4, -2, 0.5]
    assert (figures["within_chemical_accuracy"], figures["coverage"]) == (1 / 3, 2 / 3)
