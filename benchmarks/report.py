"""The size of a report, and how fast Chromium opens it and answers the pointer.

python benchmarks/report.py store/report.html
python benchmarks/report.py store/report.html --picture docs/report.png
python benchmarks/report.py store/report.html --molecules qm9.extxyz.gz ...

With --molecules, the parity and residual plots hold those instead, with made-up errors.
"""

import argparse
import io
import json
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from molscatter.chem.readers import read_molecules
from molscatter.models.validation.evaluation import Evaluation
from molscatter.reports import render
from molscatter.reports.figures import Contents, held_out_figures, worst_rows

SWEEP = """plot => {
  const box = plot.getBoundingClientRect(), start = performance.now();
  for (let step = 0; step < 200; step++) {
    const at = { clientX: box.x + (box.width * step) / 200, clientY: box.y + box.height / 2.5 };
    plot.dispatchEvent(new PointerEvent("pointermove", { ...at, pointerType: "mouse" }));
  }
  return (performance.now() - start) / 200;
}"""


def large_page(report: Path, files: list[Path]) -> str:
    molecules = list(read_molecules(*files))
    random, count = np.random.default_rng(0), len(molecules)
    reference = np.array([random.normal(-100 * len(m.numbers), 60) for m in molecules])
    evaluation = Evaluation(
        ids=np.arange(count),
        reference=reference,
        predicted=reference + random.laplace(scale=0.5, size=count),
        baseline=reference + random.normal(scale=20, size=count),
        half_width=random.uniform(1, 1.3, count),
    )
    start = time.process_time()
    figures = json.loads(report.with_suffix(".json").read_text(encoding="utf-8"))
    worst = [molecules[row] for row in worst_rows(evaluation)]
    figures["held_out"] = held_out_figures(
        evaluation, contents=Contents.of(molecules), worst=worst, unit=figures["unit"]
    )
    page = render.html(
        figures,
        evaluation=evaluation,
        molecules=lambda ids: (molecules[row] for row in ids),
        drawings=[None] * len(worst),
        density=None,
    )
    print(f"{count:,} molecules, written in {time.process_time() - start:.0f} s of CPU")
    return page


def measure(path: Path, picture: Path | None) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(offline=True, viewport={"width": 1280, "height": 1190})
        page = context.new_page()
        start = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.locator("#residuals svg").wait_for()
        opened = time.perf_counter() - start
        moved = page.locator("#residuals").evaluate(SWEEP)
        if picture:
            page.locator("#parity .cloud.model path").nth(2).hover(force=True)
            image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            image.quantize(method=Image.Quantize.MEDIANCUT).save(picture)
    print(f"{path.stat().st_size / 1e6:.1f} MB, drawn in {opened:.1f} s, {moved:.1f} ms a move")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--picture", type=Path, help="save the top of the page as this PNG")
    parser.add_argument("--molecules", type=Path, nargs="+")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = arguments.report
        if arguments.molecules:
            path = Path(folder, "large.html")
            path.write_text(large_page(arguments.report, arguments.molecules), encoding="utf-8")
        measure(path, arguments.picture)


if __name__ == "__main__":
    main()
