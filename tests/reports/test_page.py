"""The page in Chromium: on screen, on paper, by mouse, finger and keyboard."""

import base64
import csv
import io
import re
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from ase.collections import g2
from scipy.spatial import KDTree

from molscatter.chem.dft import Method
from molscatter.models.validation.evaluation import Evaluation
from molscatter.molecules.molecule import Molecule
from molscatter.output.tables import csv_text
from molscatter.reports import points, render
from molscatter.reports.records import DensitySlice
from molscatter.steps.compare import compare
from molscatter.steps.report import build_report, report
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import train
from molscatter.storage.records import Failure, Provenance
from molscatter.storage.store import Store
from tests.reports.samples import ENERGY, QUANTITIES, labelled, molecules

MARKUP = '=1+1,</script><script>alert(1)</script><img src=x onerror="alert(2)">'
ODD_TARGET = "=<b>a&b</b>\x07" + "long" * 30
PLOTS = [
    *("parity", "residuals", "distribution", "by-size", "by-element", "learning", "terms"),
    *("calibration", "shares-channel", "shares-scale", "shares-l"),
    *("compared-learning", "compared-terms", "trend"),
]
BLUE = (0x1F, 0x5F, 0xBF)
SVG = "{http://www.w3.org/2000/svg}"
CLIPPED = """() => [...document.querySelectorAll("main *:not(svg *, svg)")]
  .filter((e) => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1)
  .concat([...document.querySelectorAll("svg text")].filter((text) => {
    const [a, b] = [text, text.closest("svg")].map((e) => e.getBoundingClientRect());
    return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  })).map((e) => e.outerHTML.slice(0, 200))"""  # noqa: E501


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("report") / "store")
    given = [*molecules(MARKUP), labelled(g2["CH3Cl"], "the only chloride")]
    given = [replace(m, properties={**m.properties, ODD_TARGET: m.positions.std()}) for m in given]
    store.add(given, source="<b>[lab](http://x.invalid)", quantities=QUANTITIES)
    failure = Failure(int(store.ids()[0]), "SCF <i>diverged</i> | badly " + "x" * 100)
    store.add_failures(Provenance("pbe0/def2-svp", Method()), [failure])
    compare(store, ["readout:ridge", "readout:pls"], folds=2)
    train(store, model="pls", folds=2, smiles=False)
    return store


@pytest.fixture(scope="module")
def path(store):
    return report(store, ENERGY)


@pytest.fixture(scope="module")
def evaluation(store):
    return evaluation_of(store.current_runs()[store.resolve(ENERGY).qualified])


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


def shown_values(page):
    """The reference, prediction and error of the molecule that is shown."""
    assert page.is_visible("#tip")
    return [number(text) for text in page.locator("#tip dd").all_inner_texts()[:3]]


def values_at(evaluation, row):
    values = [evaluation.reference[row], evaluation.predicted[row], evaluation.errors[row]]
    return pytest.approx(values, abs=0.06)


def place_of(page, row):
    """The centre of a molecule's point in the residual plot, in the window."""
    point = page.locator("#residuals .cloud.model path").nth(row)
    page.locator("#residuals").scroll_into_view_if_needed()
    box = point.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def saved(page, plot, kind):
    with page.expect_download() as download:
        page.locator(f"figure:has(#{plot}) .save-{kind}").dispatch_event("click")
    return download.value.path().read_text(encoding="utf-8")


def test_the_page_names_its_quantities_and_keeps_names_as_text(path, visit):
    page = visit(path)
    assert page.locator(".plot").evaluate_all("all => all.map(plot => plot.id)") == PLOTS
    for plot in PLOTS:
        lines = page.locator(f"#{plot} :is(.x-label, .y-label) text").all_text_contents()
        unit = "%" if plot.startswith("shares") else "kcal/mol"
        assert f"{ENERGY} ({unit})" in " ".join(lines), plot
    for text in page.locator(".card, .tile:first-child, #comparison, #runs").all_inner_texts():
        assert ENERGY in text and "kcal/mol" in text
    assert page.locator(".card .name").first.inner_text().startswith(MARKUP)
    widths = page.locator(".card img").evaluate_all("all => all.map(i => i.naturalWidth)")
    assert widths == [240] * 12
    assert "SCF <i>diverged</i>" in page.inner_text("#failures")
    assert page.inner_text(".untested").endswith("no other fold has: the only chloride")
    assert page.evaluate(CLIPPED) == []


def test_the_mouse_and_the_keyboard_reach_the_molecules(store, path, evaluation, visit):
    page = visit(path)
    ranked = np.argsort(-np.abs(evaluation.errors))
    page.mouse.move(*place_of(page, ranked[0]))
    assert shown_values(page) == values_at(evaluation, ranked[0])
    (molecule,) = store.molecules(evaluation.ids[ranked[:1]])
    assert page.inner_text("#tip .name") == molecule.name
    assert page.inner_text("#tip .formula") == molecule.formula
    inked = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(v => v)"
    assert page.locator("#tip canvas").evaluate(inked)
    page.mouse.move(0, 0)
    assert page.is_hidden("#tip")

    for _ in range(4):  # past a link, and the parity plot's two buttons
        page.keyboard.press("Tab")
    page.wait_for_selector("#tip")
    assert shown_values(page) == values_at(evaluation, ranked[0])
    across = np.argsort(evaluation.reference)
    for key, row in {"ArrowDown": ranked[1], "Home": across[0], "ArrowRight": across[1]}.items():
        page.keyboard.press(key)
        assert shown_values(page) == values_at(evaluation, row), key
    assert page.inner_text("#tip .name") in page.text_content("#spoken")
    page.keyboard.press("Escape")
    assert page.is_hidden("#tip")
    page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.suggested_filename == f"{ENERGY}-residuals.svg"
    page.focus("#by-element")
    page.keyboard.press("End")
    assert page.inner_text("#tip .name") == "element: O"


def test_a_phone_shows_everything_and_keeps_a_tapped_molecule(path, evaluation, visit):
    page = visit(path, width=390, has_touch=True, is_mobile=True)
    assert page.evaluate("innerWidth") == 390
    assert page.evaluate(CLIPPED) == []
    row = np.abs(evaluation.errors).argmax()
    page.touchscreen.tap(*place_of(page, row))
    page.wait_for_timeout(100)  # for the events that follow a tap
    assert shown_values(page) == values_at(evaluation, row)
    tip = page.locator("#tip").bounding_box()
    assert 0 <= tip["x"] <= 390 - tip["width"]
    page.tap("h1")
    assert page.is_hidden("#tip")


def fitted_axes(words):
    """The maps from values to places, given each word of a plot as (text, x, y, right edge)."""
    ticks = [(number(text), *at) for text, *at in words if re.fullmatch(r"−?[\d,.]+", text)]
    lowest = max(y for _, _, y, _ in ticks)
    across = [(value, x) for value, x, y, _ in ticks if y > lowest - 4]
    edge = min(right for *_, right in ticks)
    upwards = [(value, y) for value, _, y, right in ticks if right < edge + 3]
    assert len(across) > 1 and len(upwards) > 1
    return [np.poly1d(np.polyfit(*np.transpose(pairs), 1)) for pairs in (across, upwards)]


def printed_words(sheet, scale):
    """As `fitted_axes` takes them, in pixels from the top left."""
    text = sheet.get_textpage()
    for word in re.finditer(r"\S+", text.get_text_range()):
        boxes = np.array([text.get_charbox(index, loose=True) for index in range(*word.span())])
        left, right = boxes[:, 0].min(), boxes[:, 2].max()
        y = sheet.get_height() - boxes[0, [1, 3]].mean()
        yield word[0], scale * (left + right) / 2, scale * y, scale * right


def test_printed_points_lie_where_the_printed_axes_say(path, evaluation, visit):
    page = visit(path, color_scheme="dark")
    sheets = list(pypdfium2.PdfDocument(page.pdf(format="A4")))
    scale = 2
    words = list(printed_words(sheets[0], scale))
    pixels = np.array(sheets[0].render(scale=scale).to_pil().convert("RGB"), int)
    is_blue = (pixels[..., 2] - pixels[..., 0] > 80) & (pixels[..., 0] < 140)
    top = next(y for text, _, y, _ in words if text == "model") + 5 * scale  # below the legends
    bottom = next(y for text, _, y, _ in words if text == "minus")  # a caption
    middle = pixels.shape[1] / 2
    halves = {(0, middle): evaluation.predicted, (middle, 2 * middle): evaluation.errors}
    for (left, right), heights in halves.items():
        inside = [word for word in words if left < word[1] < right and top < word[2] < bottom]
        to_x, to_y = fitted_axes(inside)
        expected = np.column_stack([to_x(evaluation.reference), to_y(heights)])
        ink = np.argwhere(is_blue)[:, ::-1]
        ink = ink[np.all((ink > (left, top)) & (ink < (right, bottom)), axis=1)]
        # A point's radius is 2.2 pt, and the guides hide part of some.
        assert KDTree(ink).query(expected)[0].max() < 2 * scale
        assert KDTree(expected).query(ink)[0].max() < 3.5 * scale

    texts = [sheet.get_textpage().get_text_range() for sheet in sheets]
    assert "CSV" not in "".join(texts)
    on_screen = Counter(page.locator(".x-label text").all_text_contents())
    printed = " ".join(" ".join(texts).split())
    assert all(printed.count(label) >= count for label, count in on_screen.items())
    sheet = sheets[next(index for index, text in enumerate(texts) if "Shares by scale" in text)]
    is_bar = np.all(np.array(sheet.render().to_pil().convert("RGB")) == BLUE, axis=2)
    assert np.lib.stride_tricks.sliding_window_view(is_bar, (5, 100)).all(axis=(2, 3)).any()


def test_every_plot_is_saved_in_the_light_theme(store, path, evaluation, visit):
    page = visit(path, color_scheme="dark")
    background = page.locator("figure").first.evaluate("e => getComputedStyle(e).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 60

    picture = ElementTree.fromstring(saved(page, "residuals", "svg"))
    assert picture.find(f"{SVG}rect").get("fill") == "#ffffff"
    strokes = [stroke.get("d") for stroke in picture.find(f"{SVG}g[@class='cloud model']")]
    places = np.array([re.findall(r"[\d.]+", stroke)[:2] for stroke in strokes], float)
    for axis, values, drawn in zip(
        "xy", (evaluation.reference, evaluation.errors), places.T, strict=True
    ):
        ticks = picture.find(f"{SVG}g[@class='{axis}-ticks']")
        line = np.polyfit([number(t.text) for t in ticks], [float(t.get(axis)) for t in ticks], 1)
        baseline = 4 if axis == "y" else 0  # of the text, below its tick
        assert np.polyval(line, values) - baseline == pytest.approx(drawn, abs=0.02)

    head, *rows = csv.reader(io.StringIO(saved(page, "parity", "csv")))
    assert head[2:4] == [f"reference {ENERGY} (kcal/mol)", f"predicted {ENERGY} (kcal/mol)"]
    assert [row[0] for row in rows] == list(map(csv_text, store.column("name", evaluation.ids)))
    columns = np.array([row[2:] for row in rows], float).T
    assert columns[0].tolist() == evaluation.reference.tolist()
    expected = [evaluation.predicted, evaluation.errors, evaluation.half_width, evaluation.baseline]
    assert columns[1:] == pytest.approx(np.array(expected), rel=1e-6)

    # Chromium takes at most ten downloads a second.
    page.evaluate("() => { download = (name, text) => (window.files ??= []).push([name, text]) }")
    page.locator("button").evaluate_all("all => all.forEach(button => button.click())")
    files = dict(page.evaluate("files"))
    for plot in PLOTS:
        assert "var(" not in files[f"{ENERGY}-{plot}.svg"]
        assert ElementTree.fromstring(files[f"{ENERGY}-{plot}.svg"]).get("width") == "480"
        table = list(csv.reader(io.StringIO(files[f"{ENERGY}-{plot}.csv"])))
        assert len(table) > 1 and len({len(row) for row in table}) == 1, plot
        assert not {"", "NaN", "undefined"} & {cell for row in table for cell in row}, plot


def test_an_odd_property_of_a_few_molecules_stays_text(store, visit, tmp_path):
    train(store, ODD_TARGET, model="ridge", folds=4, smiles=False, ids=store.ids()[:8])
    built = build_report(store, ODD_TARGET)
    page = visit(built.save(store, tmp_path / "odd.html"), width=390)
    assert page.evaluate(CLIPPED) == []
    assert "too few molecules to bound it" in page.inner_text(".tiles")
    assert "unbounded" in page.inner_text(".card")
    assert "outside this run" in page.inner_text(".untested")
    assert "<b>" not in built.markdown

    picture = ElementTree.fromstring(saved(page, "parity", "svg"))
    label = "".join(picture.find(f"{SVG}g[@class='x-label']").itertext())
    assert "=<b>a&b</b>" in label and label.endswith("(unit not stated)")
    head, first, *_ = csv.reader(io.StringIO(saved(page, "parity", "csv")))
    assert head[2].startswith("reference =<b>a&b</b>\\u0007")
    assert first[5] == "inf"


def test_many_large_molecules_stay_under_10_mb(store, visit, tmp_path, monkeypatch):
    count, random = 110_000, np.random.default_rng(0)
    reference = random.normal(-1000, 100, count)
    predicted, baseline = reference + random.normal(size=(2, count)) * [[1], [20]]
    evaluation = Evaluation(np.arange(count), reference, predicted, baseline, np.ones(count))
    chain = Molecule(np.full(30, 6), np.arange(90) * 0.29)
    planes = {kind: random.random((200, 125), np.float32) for kind in "abc"}
    image = "data:image/svg+xml;base64," + "A" * 400_000
    density = DensitySlice(molecule="", source="", image=image, spacing=0.05, planes=planes)
    figures = build_report(store, ENERGY).figures
    path = tmp_path / "large.html"
    # Every molecule is this chain, so its shape and formula are worked out once.
    shape, formula = points._shape(chain), points.charged_formula(chain)
    monkeypatch.setattr(points, "_shape", lambda molecule: shape)
    monkeypatch.setattr(points, "charged_formula", lambda molecule: formula)
    html = render.html(
        figures,
        evaluation=evaluation,
        molecules=lambda ids: (replace(chain, name=random.bytes(30).hex()) for _ in ids),
        drawings=[None] * 12,
        density=density,
    )
    path.write_text(html, encoding="utf-8")
    assert 9.8e6 < path.stat().st_size < 10e6
    page = visit(path)
    assert page.evaluate("points.counts.length") == len(base64.b64encode(bytes(100_000)))
    page.focus("#residuals")
    page.keyboard.press("End")
    assert page.inner_text("#tip .formula") == "C30"
    table = np.loadtxt(io.StringIO(saved(page, "slice", "csv")), delimiter=",", skiprows=1)
    assert table[3 * 125 + 7] == pytest.approx([0.15, 0.35, *(p[3, 7] for p in planes.values())])
