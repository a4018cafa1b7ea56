"""The molecules behind the parity plot, packed to fit a page of bounded size."""

import base64
import gzip
import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from ase.data.colors import jmol_colors
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from molscatter.models.validation.evaluation import Evaluation
from molscatter.molecules.bonds import STRETCH
from molscatter.molecules.geometry import principal_axes
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import printable
from molscatter.reports.drawings import charged_formula
from molscatter.reports.figures import MAX_NAME, worst_rows

MAX_POINTS = 100_000
MAX_DRAWN_ATOMS = 255  # a count is one byte
TEXT_BYTES = 4_000_000  # for all the names and formulas, before compression
ALWAYS_SHOWN = 2000  # the worst
_TILT = Rotation.from_euler("xy", [22, 14], degrees=True).as_matrix()

type MoleculeReader = Callable[[NDArray[np.int64]], Iterable[Molecule]]
"""Gives the molecules with some ids, in their order."""


def packed_points(
    evaluation: Evaluation, molecules: MoleculeReader, *, size: int
) -> dict[str, Any]:
    """What the page's script unpacks.

    Where there is no room for everything, hydrogens go first, then a random choice of the
    structures. Beyond `MAX_POINTS`, a random choice of the molecules is shown.

    Args:
        evaluation: The predictions.
        molecules: Reads its molecules.
        size: The bytes that it may take in the page.
    """
    priority = np.random.default_rng(0).random(len(evaluation.ids))
    priority[worst_rows(evaluation, ALWAYS_SHOWN)] = -1
    rows = np.sort(np.argsort(priority)[:MAX_POINTS])
    longest = min(TEXT_BYTES // len(rows), MAX_NAME)
    labels, shapes = [], []
    for molecule in molecules(evaluation.ids[rows]):
        labels.append([_cut(molecule.name, longest), _cut(charged_formula(molecule), longest)])
        shapes.append(_shape(molecule))
    # Single precision suits the errors. It would blur a total energy by more than its error.
    errors = evaluation.errors, evaluation.baseline - evaluation.reference, evaluation.half_width
    parts = {
        "labels": gzip.compress(json.dumps(labels, ensure_ascii=False).encode(), 6, mtime=0),
        "reference": evaluation.reference[rows].astype("<f8").tobytes(),
        "errors": np.array([column[rows] for column in errors], "<f4").tobytes(),
    }
    unencoded = size * 3 // 4  # base64 takes four bytes for three
    room = (unencoded - sum(map(len, parts.values())) - 2 * len(rows)) // 4  # atoms
    if sum(len(atoms) for _, atoms in shapes) > room:
        shapes = [(reach, atoms[atoms[:, 0] > 1]) for reach, atoms in shapes]
    counts = np.array([len(atoms) for _, atoms in shapes])
    counts[counts > MAX_DRAWN_ATOMS] = 0
    order = np.argsort(priority[rows])
    counts[order[np.cumsum(counts[order]) > room]] = 0
    atoms = [atoms[:count] for (_, atoms), count in zip(shapes, counts, strict=True)]
    parts["counts"] = counts.astype(np.uint8).tobytes()
    parts["reaches"] = bytes(reach for reach, _ in shapes)
    parts["atoms"] = np.concatenate(atoms).tobytes()
    elements = {
        number: {
            "symbol": chemical_symbols[number],
            "radius": float(covalent_radii[number]),
            "colour": (255 * jmol_colors[min(number, len(jmol_colors) - 1)]).round().tolist(),
        }
        for number in set(parts["atoms"][::4])
    }
    encoded = {name: base64.b64encode(part).decode() for name, part in parts.items()}
    return encoded | {
        "elements": elements,
        "stretch": STRETCH,
    }


def _cut(text: str, size: int) -> str:
    """To about `size` bytes."""
    if not text.isprintable():
        text = printable(text)
    encoded = text.encode()
    return text if len(encoded) <= size else encoded[:size].decode(errors="ignore") + "…"


def _shape(molecule: Molecule) -> tuple[int, NDArray[np.int8]]:
    """Its reach from the centre in Å, and each atom's number and x, y, z in 127ths of that.

    It is turned to its principal axes, so that it shows its widest side, and then tilted, so
    that mirror-image atoms do not hide each other.
    """
    centred = molecule.positions - molecule.positions.mean(axis=0)
    turned = centred @ principal_axes(centred) @ _TILT
    reach = int(np.abs(turned).max()) + 1
    atoms = np.empty((len(turned), 4), np.int8)
    atoms[:, 0] = molecule.numbers
    atoms[:, 1:] = np.rint(turned * (127 / reach))
    return (reach, atoms) if reach < 256 else (0, atoms[:0])
