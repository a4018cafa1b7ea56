"""Bond orders, and so the missing hydrogens, from the geometry of the heavy atoms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array, hstack

from molscatter.chem.readers.records import Draft
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import lengths_of
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.state import UNSTATED

type Indices = NDArray[np.intp]

# By atomic number: the usual valence, and the radius in Å in a single bond.
_ELEMENTS = {5: (3, 0.85), 6: (4, 0.765), 7: (3, 0.70), 8: (2, 0.665), 14: (4, 1.12),
             15: (3, 1.06), 16: (2, 1.03), 34: (2, 1.16)}  # fmt: skip
# A bond this much shorter than a single one, in Å, is better taken as double, and as triple.
_DOUBLE, _TRIPLE = 0.075, 0.265
_IF_COMPLETE = "if it is complete, say so with a key such as geometry=dft in an XYZ comment line"


def completed(molecule: Molecule, bonds: Indices, draft: Draft, *, add_hydrogens: bool) -> Molecule:
    """`molecule` if it may be complete, or else with its hydrogens if they are asked for.

    Raises:
        MolscatterError: It lacks hydrogens that are not asked for, or that cannot be placed.
    """
    numbers, has_spin = molecule.numbers, molecule.multiplicity != UNSTATED
    orders, charges, missing = _perceive(molecule, _without_diagonals(molecule, bonds))
    # A stated charge takes the place of protons, as in sulfate.
    lacking = missing.sum() + min(molecule.charge - int(charges.sum()), 0)
    if lacking <= 0 or (1 in numbers and missing[numbers == 6].sum() < 3):
        return molecule
    if add_hydrogens and not has_spin:
        return guessed(molecule, bonds, draft)
    # Small cases prove nothing: CF2, C3 and CCl3 have the shapes of CH2F2, allene and CHCl3.
    is_bent = np.linalg.matrix_rank(molecule.positions - molecule.positions.mean(axis=0), 0.1) > 1
    is_plain = len(numbers) > 2 and bool((lacking if is_bent else missing.max()) > 2)
    is_plain |= draft.omits_hydrogens and len(numbers) != 2
    # Ethane's two carbons, or a point on the way to breaking C2?
    is_doubtful = orders.tolist() == [1] and {*numbers} <= {6, 7, 8} and not has_spin
    if is_plain or is_doubtful:
        remedy = (
            "add them" if has_spin else "add them, or pass --add-hydrogens to have them guessed"
        )
        raise MolscatterError(f"it seems to lack its hydrogens; {remedy}; or, {_IF_COMPLETE}")
    if not has_spin:
        draft.notes.append("taken to be complete, though more hydrogens would fit")
    return molecule


def guessed(molecule: Molecule, bonds: Indices, draft: Draft) -> Molecule:
    """`molecule` with the hydrogens that make it neutral, placed by a force field."""
    from molscatter.chem.readers import graphs  # RDKit is slow to import

    bonds = _without_diagonals(molecule, bonds)
    orders, charges, _ = _perceive(molecule, bonds)
    if molecule.forces or molecule.charge != charges.sum():
        reason = "forces" if molecule.forces else "a charge"
        raise MolscatterError(
            f"it seems to lack its hydrogens, which are not guessed for a molecule with {reason}"
        )
    try:
        whole = graphs.with_hydrogens(graphs.graph_of(molecule, bonds, orders, charges))
    except MolscatterError as error:
        raise MolscatterError(f"it seems to lack its hydrogens, and {error}") from None
    draft.notes.append("hydrogens added, by bond orders guessed from the geometry")
    return replace(whole, name=molecule.name, properties=molecule.properties)


def _without_diagonals(molecule: Molecule, bonds: Indices) -> Indices:
    """Opposite corners of a puckered ring of four come near enough to pass for bonded."""
    lengths = lengths_of(molecule.positions, bonds)
    return bonds[(lengths < 1.7) | (molecule.numbers[bonds].max(axis=1) > 8)]


def _perceive(molecule: Molecule, bonds: Indices) -> tuple[Indices, Indices, Indices]:
    """The bonds' orders, and each atom's formal charge and missing hydrogens.

    Of all sets of multiple bonds that the valences allow, it takes the one that best explains
    the bonds' lengths and the atoms' shapes.
    """
    numbers, count = molecule.numbers, len(molecule.numbers)
    valences, radii = np.array([_ELEMENTS.get(z, (0, 0.0)) for z in numbers.tolist()]).T
    degrees = np.bincount(bonds.ravel(), minlength=count)
    lengths = lengths_of(molecule.positions, bonds)
    # Sulfur and phosphorus with many neighbours have double bonds to oxygen.
    valences = np.where((numbers == 16) & (degrees > 2), 2 * degrees - 2, valences)
    valences = np.where((numbers == 15) & (degrees > 3), 5, valences)
    charges = ((numbers == 7) & (degrees == 4)).astype(np.intp)
    for bond in np.argsort(-lengths):  # nitro groups and N-oxides
        pair = sorted(bonds[bond], key=numbers.__getitem__)
        is_oxide = (*numbers[pair], *degrees[pair]) == (7, 8, 3, 1) and lengths[bond] < 1.33
        if is_oxide and not charges[pair[0]]:
            charges[pair] = 1, -1
    room = np.maximum(valences + charges - degrees, 0).astype(np.intp)
    if not len(bonds):
        return np.ones(0, np.intp), charges, room

    ends = bonds.T.ravel(), np.tile(np.arange(len(bonds)), 2)
    incidence = csr_array((np.ones(2 * len(bonds), np.intp), ends), shape=(count, len(bonds)))
    neighbours = (incidence @ incidence.T).tolil()
    neighbours.setdiag(0)
    shapes = np.array(
        [_shape(molecule, atom, around) for atom, around in enumerate(neighbours.rows)]
    )
    # A ring of three shortens its single bonds.
    in_triangle = [bool({*neighbours.rows[a]} & {*neighbours.rows[b]}) for a, b in bonds]
    shortening = radii[bonds].sum(axis=1) - lengths - 0.07 * np.array(in_triangle)
    for_double, for_triple = shapes[bonds, :2].sum(axis=1).T
    gains = np.concatenate([shortening + for_double - _DOUBLE, shortening + for_triple - _TRIPLE])
    best = milp(
        -gains,
        constraints=LinearConstraint(hstack([incidence] * 2), ub=np.minimum(room, shapes[:, 2])),
        integrality=1,
        options={"node_limit": 1000},
        bounds=Bounds(0, gains > 0),
    )
    if best.x is None:
        raise MolscatterError(f"no bond orders fit its geometry; {_IF_COMPLETE}")
    extra = np.rint(best.x).astype(np.intp).reshape(2, -1).sum(axis=0)
    return 1 + extra, charges, room - incidence @ extra


def _shape(molecule: Molecule, atom: int, around: list[int]) -> tuple[float, float, int]:
    """How much an atom's shape speaks for a double and for a triple bond, as Å of shortening, and
    how many π bonds it allows."""
    arms = molecule.positions[around] - molecule.positions[atom]
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    if len(arms) == 2 and molecule.numbers[atom] <= 7:
        return (0.0, 0.04, 2) if arms[0] @ arms[1] < -0.8 else (0.0, 0.0, 1)
    if len(arms) == 3 and molecule.numbers[atom] == 6:
        return (0.05, 0.0, 1) if abs(np.linalg.det(arms)) < 0.3 else (-0.05, 0.0, 1)
    return 0.0, 0.0, 2
