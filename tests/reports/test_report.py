import json
from dataclasses import replace

import numpy as np
import pytest
from ase.collections import g2

from molscatter.chem.dft import Method
from molscatter.errors import MolscatterError
from molscatter.models.validation.evaluation import Evaluation
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.reports import points, render
from molscatter.reports.figures import Contents, held_out_figures
from molscatter.steps.report import build_report, report
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import train
from molscatter.storage.records import Failure, Provenance
from molscatter.storage.store import Store

HOSTILE = '</script><script>alert(1)</script><img src=x onerror="alert(2)">'
PLOTS = "parity residuals distribution by-size by-element learning terms calibration trend"


def molecules(name):
    for index, atoms in enumerate(atoms for atoms in g2 if {1, 6} <= {*atoms.numbers} <= {1, 6, 8}):
        if atoms.numbers.sum() % 2 == 0:
            apart = atoms.get_all_distances()
            values = {"atomization_energy": -50 * np.exp(-apart).sum(), "span": apart.max()}
            yield Molecule(atoms.numbers, atoms.positions, name=f"{name}{index}", properties=values)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("report") / "store")
    store.add(
        molecules(HOSTILE),
        source="<b>[lab](http://x.invalid)",
        quantities={"atomization_energy": Quantity("kcal/mol", is_energy=True)},
    )
    failure = Failure(int(store.ids()[0]), "SCF <i>diverged</i> | badly")
    store.add_failures(Provenance("pbe0/def2-svp", Method()), [failure])
    train(store, "span", model="ridge", folds=0)
    train(store, model="ridge", folds=2)
    train(store, model="pls", folds=3)
    return store


def hover_first_point(page):
    page.locator("#residuals .marker").wait_for(state="attached")
    page.locator("#residuals").scroll_into_view_if_needed()
    box = page.locator("#residuals").bounding_box()
    for x in np.linspace(0.2, 0.9, 12):
        for y in np.linspace(0.1, 0.8, 8):
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
            if page.locator("#tip").is_visible():
                return
    pytest.fail("no point showed its molecule")


def inked(page, selector):
    script = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(v => v)"
    return page.locator(selector).last.evaluate(script)


def test_the_page_draws_everything_and_keeps_names_as_text(store, visit):
    page = visit(report(store))
    hover_first_point(page)
    for plot in PLOTS.split():
        assert page.locator(f"#{plot} polyline").count(), plot
    assert inked(page, "#parity canvas")
    assert inked(page, "#tip canvas")
    assert page.inner_text("#tip .name").startswith(HOSTILE[:30])
    assert page.locator(".card .name").first.inner_text().startswith(HOSTILE)
    assert (
        page.locator(".card img").evaluate_all("all => all.map(i => i.naturalWidth)") == [240] * 12
    )
    assert "SCF <i>diverged</i>" in page.inner_text("#failures")
    assert page.locator(".bars").count() == 3
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_hovered_point_shows_its_own_values(store, visit):
    page = visit(report(store))
    hover_first_point(page)
    shown = [float(text.replace("−", "-")) for text in page.locator("#tip dd").all_inner_texts()]
    evaluation = evaluation_of(store.runs()[-1])
    row = np.abs(evaluation.errors - shown[2]).argmin()
    (molecule,) = store.molecules(evaluation.ids[[row]])
    assert page.inner_text("#tip .formula") == molecule.formula
    assert shown[:2] == pytest.approx(
        [evaluation.reference[row], evaluation.predicted[row]], abs=0.06
    )


def test_json_and_markdown_hold_the_same_figures(store):
    path = report(store)
    figures, summary = json.loads(path.with_suffix(".json").read_text()), path.with_suffix(".md")
    assert [run["model"] for run in figures["runs"]] == ["ridge", "pls"]
    assert figures["held_out"]["mae"] == store.runs()[-1].record["scores"]["mae"]
    text = summary.read_text(encoding="utf-8")
    assert f"**{figures['held_out']['mae']:.3g}" in text
    assert r"SCF \<i\>diverged\</i\> \| badly" in text
    assert "<script>" not in text


def test_a_run_without_a_test_says_so(store, visit, cli, tmp_path):
    result = cli("report", "--store", store.path, "--target", "span", "--out", "span.html")
    assert (result.returncode, result.stdout) == (0, "span.html\n")
    assert "--folds 0" in result.stderr
    assert "its error is unknown" in visit(tmp_path / "span.html").inner_text(".notice")


def test_what_cannot_be_reported_is_named(store, tmp_path):
    with pytest.raises(MolscatterError, match="unknown property 'spam'"):
        report(store, "spam")
    untrained = Store(tmp_path / "store")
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
        composition,
        [methane, water, water],
        "kcal/mol",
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


def test_many_large_molecules_stay_under_10_mb(store, visit, tmp_path):
    count, random = 110_000, np.random.default_rng(0)
    reference = random.normal(-1000, 100, count)
    predicted, baseline = reference + random.normal(size=(2, count)) * [[1], [20]]
    evaluation = Evaluation(np.arange(count), reference, predicted, baseline, np.ones(count))
    chain = Molecule(np.full(30, 6), np.arange(90) * 0.29)
    packed = points.packed_points(
        evaluation, lambda ids: (replace(chain, name=random.bytes(30).hex()) for _ in ids)
    )
    figures = build_report(store).figures
    path = tmp_path / "large.html"
    pictures = {
        "density": {"image": "data:image/png;base64," + "A" * 400_000, "molecule": "", "source": ""}
    }
    path.write_text(render.html(figures, packed, [None] * 12, pictures), encoding="utf-8")
    assert (packed["shown"], path.stat().st_size < 10e6) == (100_000, True)
    page = visit(path)
    hover_first_point(page)
    assert page.inner_text("#tip .formula") == "C30"
