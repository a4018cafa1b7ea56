"""Pictures that stand alone as files, or within the report."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ase.data import covalent_radii
from ase.data.colors import jmol_colors
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.molecule import Molecule
from molscatter.output.files import replacing

MARK = "molscatter"
Floats = NDArray[np.floating]
Curves = Mapping[str, Sequence[Sequence[float]]]
"""By name, (x, y) points."""


def check_picture_path(path: Path | None) -> None:
    """Before the work. An earlier picture of ours may be replaced, and no other file."""
    if path and (path.suffix.lower() != ".png" or not path.parent.is_dir()):
        raise MolscatterError(f"cannot write {path}: name a .png file in a folder that exists")
    if path and path.exists() and not (path.is_file() and MARK.encode() in path.read_bytes()[:200]):
        raise MolscatterError(f"{path} exists and is not a picture of ours; choose another name")


def save_picture(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(_png(figure))


def data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(_png(figure)).decode()


def curves(panels: Mapping[str, Curves], height: str) -> Figure:
    """A log-log panel for each horizontal quantity. A name has one colour throughout."""
    panels = {label: named for label, named in panels.items() if any(map(len, named.values()))}
    names = list(dict.fromkeys(name for named in panels.values() for name in named))
    figure, axes = _panels(len(panels), 6.6)
    for panel, (label, named) in zip(axes, panels.items(), strict=True):
        for name, points in named.items():
            if len(points):
                panel.loglog(
                    *np.transpose(points), "o-", ms=3, c=f"C{names.index(name)}", label=name
                )
        for axis in (panel.xaxis, panel.yaxis):
            decades = np.ptp(np.log10(axis.get_view_interval()))
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        panel.set_xlabel(label)
        panel.set_ylabel(height, parse_math=False)
        panel.grid(alpha=0.2)
        for text in panel.legend(
            fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        ).get_texts():
            text.set_parse_math(False)
    return figure


def geometries(shown: Mapping[str, Molecule]) -> Figure:
    """Side by side, each seen along the first one's shortest axis."""
    figure, axes = _panels(len(shown), 3.6)
    centre = (first := next(iter(shown.values())).positions).mean(axis=0)
    frame = np.linalg.svd(first - centre)[2].T
    reach = max(np.abs((m.positions - centre) @ frame).max() for m in shown.values()) + 0.6
    for panel, (title, molecule) in zip(axes, shown.items(), strict=True):
        points = (molecule.positions - centre) @ frame
        for bond in find_bonds(molecule):
            panel.plot(*points[bond, :2].T, c="#79828e", lw=2, zorder=0)
        order = np.argsort(points[:, 2])
        numbers = molecule.numbers[order]
        sizes = (50 * (0.3 + covalent_radii[numbers]) / reach) ** 2
        x, y, _ = points[order].T
        panel.scatter(x, y, s=sizes, c=jmol_colors[numbers], edgecolors="#1b2430")
        panel.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)
        panel.set_axis_off()
    return figure


def slices(shown: Mapping[str, Floats], spacing: float) -> Figure:
    """Planes (x, y) of electrons per Å³. One that is mostly of one sign gets a log scale."""
    figure, axes = _panels(len(shown), 4.0)
    for panel, (title, values) in zip(axes, shown.items(), strict=True):
        style: tuple[str, Normalize] = "RdBu", SymLogNorm(0.03, vmin=-1, vmax=1)
        ticks = [-1, -0.1, 0, 0.1, 1]
        if values.sum() > 0.9 * np.abs(values).sum():
            values, style = values.clip(1e-3), ("magma", LogNorm(1e-3, 30))
            ticks = [0.001, 0.01, 0.1, 1, 10]
        width, height = spacing * np.array(values.shape)
        image = panel.imshow(
            values.T, *style, origin="lower", extent=(0, width, 0, height), interpolation="bicubic"
        )
        figure.colorbar(
            image, location="bottom", shrink=0.8, ticks=ticks, format="%g", label="electrons/Å³"
        )
        panel.set(title=title, xticks=[], yticks=[])
    return figure


def _panels(count: int, width: float) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure((width * count, 3.9), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0].tolist()


def _png(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), format="png", dpi=100, metadata={"Software": MARK})
    return content.getvalue()
