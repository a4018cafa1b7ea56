"""The figures as one self-contained HTML page, and as a Markdown summary."""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from molscatter.models.densities.model import OPERATOR
from molscatter.models.validation.evaluation import Evaluation
from molscatter.output.progress import printable
from molscatter.output.tables import FORMULA_STARTS
from molscatter.reports.figures import Figures
from molscatter.reports.points import MAX_POINTS, MoleculeReader, packed_points
from molscatter.reports.records import DensitySlice

MAX_BYTES = 9_900_000  # of a page; the rest of 10 MB is for the table of elements
SCRIPTS = ("plots.js", "saving.js", "exploring.js", "molecules.js", "report.js")
PLOTTED = ("target", "held_out", "comparison", "runs")  # the figures that the scripts read
# Where a run's own word for its unit does not stand alone.
UNIT_NAMES = {"": "unit not stated", "of the electrons": "share of the electrons"}


def html(
    figures: Figures,
    *,
    evaluation: Evaluation | None,
    molecules: MoleculeReader,
    drawings: Sequence[str | None],
    density: DensitySlice | None,
) -> str:
    """The page.

    Args:
        figures: The report's JSON.
        evaluation: The run's, if it has one.
        molecules: Reads the molecules that it tested.
        drawings: For each of the worst molecules, from `drawing`.
        density: Where the store has one.
    """
    folder = files(__package__) / "page"
    script = "\n".join((folder / name).read_text("utf-8") for name in SCRIPTS)
    words = _words(figures)
    data: dict[str, Any] = {
        "figures": {name: figures[name] for name in PLOTTED},
        "words": words,
        "points": None,
        "slice": _packed_slice(density) if density else None,
        "formulaStarts": FORMULA_STARTS,
    }
    template = _environment(autoescape=True).get_template("report.html")
    page = partial(
        template.render,
        figures,
        words=words,
        max_points=MAX_POINTS,
        drawings=drawings,
        density=density,
        style=(folder / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    if evaluation is not None:
        size = MAX_BYTES - len(page(data=data).encode())
        data["points"] = packed_points(evaluation, molecules, size=size)
    return page(data=data)


def markdown(figures: Figures) -> str:
    """The summary of the report's JSON."""
    template = _environment(finalize=_markdown_text).get_template("summary.md")
    return template.render(figures, words=_words(figures))


def _words(figures: Figures) -> dict[str, str]:
    """Phrases that the page, its plots and the summary share."""
    run = figures["run"]
    baseline = "composition and base" if run["delta"] else "composition alone"
    if run["started_from"] and run["force_mae"] is None:  # it corrects that potential
        baseline = f"composition and {run['started_from']}"
    unit: str = figures["unit"]
    changes = [f"{count:,} {kind}" for kind, count in figures["label_changes"].items() if count]
    return {
        "unit": UNIT_NAMES.get(unit, unit),
        "baseline": "free atoms" if run["model"] == OPERATOR else baseline,
        "changes": ", ".join(changes),
    }


def _packed_slice(density: DensitySlice) -> dict[str, Any]:
    planes = np.stack(list(density.planes.values())).astype("<f4")
    return {
        "kinds": list(density.planes),
        "shape": planes.shape[1:],
        "spacing": density.spacing,
        "values": base64.b64encode(planes.tobytes()).decode(),
    }


def _environment(**options: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader(str(__package__), "page"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    environment.policies["json.dumps_kwargs"] = {"sort_keys": False}  # shares keep their order
    environment.filters |= {"figure": _figure, "count": "{:,}".format, "percent": "{:.0%}".format}
    environment.filters["molecules"] = lambda n: "1 molecule" if n == 1 else f"{n:,} molecules"
    environment.filters["moment"] = lambda time: time[:16].replace("T", " ")
    return environment


def _figure(value: float | None, like: float | None = None) -> str:
    """`value` to the decimal place of the third significant digit of `like`, or of its own."""
    if value is None:
        return "–"
    magnitude = abs(value if like is None else like) or 1
    places = min(max(2 - math.floor(math.log10(magnitude)), 0), 12)
    return f"{value:,.{places}f}".replace("-", "−")


def _markdown_text(value: object) -> str:
    """Backslashes keep a name from becoming a link, an image, a tag or a table's border."""
    return re.sub(r"[\\`*_\[\]<>|&~#!$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(str(value)))
