"""Pictures that stand alone as files, or within the report."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ase.data import covalent_radii
from ase.data.colors import jmol_colors
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.geometry import principal_axes
from molscatter.molecules.molecule import Molecule
from molscatter.output.files import check_output, replacing

# Sizes, colours and colour scales here were chosen by eye.
MARK = "molscatter"
DPI = 100
type Floats = NDArray[np.floating]
type Curves = Mapping[str, Sequence[Sequence[float]]]
"""By name, (x, y) points."""


def check_picture_path(path: Path | None, *, force: bool = False) -> None:
    """Refuse, before the work, a path that `save_picture` must not write. None passes."""
    if path is None:
        return
    if path.suffix.lower() != ".png" or not path.parent.is_dir():
        raise MolscatterError(f"cannot write {path}: name a .png file in a folder that exists")
    check_output(path, force=force, is_ours=_is_our_picture)


def save_picture(figure: Figure, path: Path) -> None:
    """Write a PNG that carries a hash of its pixels, by which it is known while it is unedited."""
    with Image.open(io.BytesIO(_png(figure))) as image, replacing(path) as draft:
        text = PngInfo()
        text.add_text("Software", _signature(image))
        image.save(draft, format="png", pnginfo=text, dpi=(DPI, DPI))


def svg(figure: Figure) -> bytes:
    """The same figure always gives the same bytes."""
    content = io.BytesIO()
    with rc_context({"svg.hashsalt": MARK}):
        figure.savefig(content, format="svg", dpi=DPI, metadata={"Date": None, "Creator": MARK})
    return content.getvalue()


def curves(panels: Mapping[str, Curves], height: str) -> Figure:
    """A log-log panel for each horizontal quantity. A name has one colour throughout.

    Args:
        panels: By the label of the horizontal axis, the curves.
        height: The label of the vertical axes.
    """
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
    """Molecules by title, side by side, each seen along the first one's shortest axis."""
    figure, axes = _panels(len(shown), 3.6)
    first = next(iter(shown.values())).positions
    centre = first.mean(axis=0)
    frame = principal_axes(first)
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
    """Maps of densities. One that is mostly of one sign gets a log scale.

    Args:
        shown: By title, a plane: (x, y), electrons/Å³.
        spacing: Between its samples, in Å.
    """
    figure, axes = _panels(len(shown), 4.0)
    for panel, (title, values) in zip(axes, shown.items(), strict=True):
        norm: Normalize
        if values.sum() > 0.9 * np.abs(values).sum():
            values = values.clip(1e-3)
            colours = "magma"
            norm = LogNorm(vmin=1e-3, vmax=30)
            ticks = [0.001, 0.01, 0.1, 1, 10]
        else:
            colours = "RdBu"
            norm = SymLogNorm(linthresh=0.03, vmin=-1, vmax=1)
            ticks = [-1, -0.1, 0, 0.1, 1]
        width, height = spacing * np.array(values.shape)
        image = panel.imshow(
            values.T,
            cmap=colours,
            norm=norm,
            origin="lower",
            extent=(0, width, 0, height),
            interpolation="bicubic",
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
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=DPI, metadata={"Software": MARK})
    return content.getvalue()


def _signature(image: Image.Image) -> str:
    return f"{MARK} {hashlib.sha256(image.tobytes()).hexdigest()[:32]}"


def _is_our_picture(path: Path) -> bool:
    try:
        with Image.open(path, formats=["png"]) as image:
            software = str(image.info.get("Software"))
            return software.startswith(MARK) and software == _signature(image)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        return False
