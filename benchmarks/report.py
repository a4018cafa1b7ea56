"""The size of a report, and how fast Chromium opens it and answers the pointer.

python benchmarks/report.py store/report.html
"""

import argparse
import io
import shutil
import time
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

SWEEP = """plot => {
  const box = plot.getBoundingClientRect(), start = performance.now();
  for (let step = 0; step < 200; step++) {
    const at = { clientX: box.x + (box.width * step) / 200, clientY: box.y + box.height / 2.5 };
    plot.dispatchEvent(new PointerEvent("pointermove", at));
  }
  return (performance.now() - start) / 200;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--picture", type=Path, help="save the top of the page as this PNG")
    arguments = parser.parse_args()
    path = arguments.report.resolve()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(
            offline=True, viewport={"width": 1280, "height": 1090}
        ).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.locator("#residuals .marker").wait_for(state="attached")
        opened, moved = time.perf_counter() - start, page.locator("#residuals").evaluate(SWEEP)
        if arguments.picture:
            page.hover("#parity", position={"x": 285, "y": 165})
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            picture.quantize(method=Image.Quantize.MEDIANCUT).save(arguments.picture)
    print(f"{path.stat().st_size / 1e6:.1f} MB, drawn in {opened:.1f} s, {moved:.1f} ms a move")


if __name__ == "__main__":
    main()
