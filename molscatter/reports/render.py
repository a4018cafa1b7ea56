"""The figures as one self-contained HTML page, and as a Markdown summary."""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from molscatter.output.progress import printable
from molscatter.reports.figures import Figures


def html(
    figures: Figures,
    points: dict[str, Any] | None,
    drawings: Sequence[str | None],
    pictures: dict[str, Any],
) -> str:
    folder = files(__package__) / "page"
    script = "\n".join((folder / name).read_text("utf-8") for name in ("plots.js", "report.js"))
    return (
        _environment(autoescape=True)
        .get_template("report.html")
        .render(
            figures,
            data={"figures": figures | {"failures": None}, "points": points},
            drawings=drawings,
            pictures=pictures,
            style=(folder / "report.css").read_text("utf-8"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def markdown(figures: Figures) -> str:
    return _environment(finalize=_markdown_text).get_template("summary.md").render(figures)


def _environment(**options: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader(str(__package__), "page"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    environment.filters |= {"figure": _figure, "count": "{:,}".format, "percent": "{:.0%}".format}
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
