"""Internal coordinates, and their derivatives by the positions of their atoms.

Each function takes positions (atoms of a coordinate, 3, coordinates). It returns the values
(components, coordinates), and a function for their derivatives (components, atoms, 3, coordinates).
"""

from collections.abc import Callable

import numpy as np

from molscatter.models.arrays import Floats

type Measured = tuple[Floats, Callable[[], Floats]]
type Coordinate = Callable[[Floats], Measured]

_TINY = 1e-6  # keeps a derivative finite where atoms fall in line
_AXES = np.eye(3)[:, :, None]


def place(points: Floats) -> Measured:
    """An atom's own x, y and z."""
    return points[0], lambda: np.broadcast_to(_AXES[:, None], (3, *points.shape))


def length(points: Floats) -> Measured:
    """The distance of two atoms."""
    along, distance = _unit(points[0] - points[1])
    return distance[None], lambda: np.array([[along, -along]])


def angle(points: Floats) -> Measured:
    """At the second of three atoms, in radians."""
    (first, near), (second, far) = _unit(points[0] - points[1]), _unit(points[2] - points[1])
    cosine = _dot(first, second).clip(-1, 1)

    def derivatives() -> Floats:
        sine = np.sqrt(1 - cosine**2) + _TINY
        start = (cosine * first - second) / (near * sine)
        end = (cosine * second - first) / (far * sine)
        return np.array([[start, -start - end, end]])

    return np.arccos(cosine)[None], derivatives


def kink(points: Floats) -> Measured:
    """The sum of a nearly straight angle's unit arms. Unlike the angle, it is smooth at 180°."""
    (first, near), (second, far) = _unit(points[0] - points[1]), _unit(points[2] - points[1])

    def derivatives() -> Floats:
        start = (_AXES - first[:, None] * first) / near
        end = (_AXES - second[:, None] * second) / far
        return np.stack([start, -start - end, end], axis=1)

    return first + second, derivatives


def torsion(points: Floats) -> Measured:
    """The dihedral angle of four atoms, in radians (Blondel and Karplus 1996)."""
    first, last = points[0] - points[1], points[3] - points[2]
    axis, distance = _unit(points[1] - points[2])
    near, far = _cross(first, axis), _cross(last, axis)

    def derivatives() -> Floats:
        start, end = -near / (_dot(near, near) + _TINY), far / (_dot(far, far) + _TINY)
        lever = (_dot(first, axis) * start + _dot(last, axis) * end) / distance
        return np.array([[start, -start - lever, lever - end, end]])

    return np.arctan2(_dot(near, last), _dot(near, far))[None], derivatives


def _dot(first: Floats, second: Floats) -> Floats:
    return (first * second).sum(axis=0)


def _cross(first: Floats, second: Floats) -> Floats:
    (a, b, c), (x, y, z) = first, second
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def _unit(vectors: Floats) -> tuple[Floats, Floats]:
    lengths = np.sqrt(_dot(vectors, vectors))
    return vectors / lengths, lengths
