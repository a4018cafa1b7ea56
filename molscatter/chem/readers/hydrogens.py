"""Bond orders, and so the missing hydrogens, from the geometry of the heavy atoms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array, hstack

from molscatter.chem.readers.records import Draft
from molscatter.errors import MolscatterError
from molscatter.molecule import Molecule

# By atomic number: the usual valence, and the radius in Å in a single bond.
_ELEMENTS = {5: (3, 0.85), 6: (4, 0.765), 7: (3, 0.70), 8: (2, 0.665), 14: (4, 1.12),
             15: (3, 1.06), 16: (2, 1.03), 34: (2, 1.16)}  # fmt: skip
# A bond this much shorter than a single one, in Å, is better taken as double, and as triple.
_DOUBLE, _TRIPLE = 0.075, 0.265
_STATE_SPIN = "state its multiplicity if it is complete"


def completed(molecule: Molecule, bonds: NDArray[np.intp], draft: Draft) -> Molecule:
    """`molecule` with the hydrogens that it plainly lacks, if any."""
    numbers = molecule.numbers
    orders, charges, missing = _perceive(molecule, bonds)
    if not missing.any() or (1 in numbers and missing[numbers == 6].sum() < 3):
        return molecule
    # CF2, C3 and the CCl3 radical have the shapes of CH2F2, allene and chloroform.
    is_bent = len(numbers) > 2 and np.linalg.svd(
        molecule.positions - molecule.positions.mean(axis=0), compute_uv=False
    )[1] > 0.1  # fmt: skip
    is_plain = (is_bent and missing.sum() > 2) or (len(numbers) > 2 and missing.max() > 2)
    if not is_plain and not (draft.omits_hydrogens and len(numbers) != 2):
        draft.notes.append(f"taken to have no more hydrogens, though it has room; {_STATE_SPIN}")
        return molecule
    if molecule.forces is not None or molecule.charge != charges.sum():
        given = "forces" if molecule.forces is not None else f"charge of {molecule.charge}"
        raise MolscatterError(
            f"it seems to lack its hydrogens, which cannot be placed to suit its {given}; "
            f"add them, or {_STATE_SPIN}"
        )
    from molscatter.chem.readers import graphs

    try:
        whole = graphs.with_hydrogens(graphs.graph_of(molecule, bonds, orders, charges))
    except MolscatterError as error:
        raise MolscatterError(f"it seems to lack its hydrogens, and {error}") from None
    draft.notes.append(
        "hydrogens added, with bond orders guessed from the geometry; check the formula"
    )
    return replace(whole, properties=molecule.properties)


def _perceive(molecule: Molecule, bonds: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
    """The bonds' orders, and each atom's formal charge and missing hydrogens.

    Of all sets of multiple bonds that the valences allow, it takes the one that best explains
    which bonds are short.
    """
    numbers, count = molecule.numbers, len(molecule.numbers)
    valences, radii = np.array([_ELEMENTS.get(z, (0, 0.0)) for z in numbers.tolist()]).T
    degrees = np.bincount(bonds.ravel(), minlength=count)
    vectors = np.subtract(*molecule.positions[bonds.T])
    lengths = np.linalg.norm(vectors, axis=1)
    shortening = radii[bonds].sum(axis=1) - lengths
    charges, orders = np.zeros(count, np.intp), np.ones(len(bonds), np.intp)

    # Sulfur and phosphorus take as many double bonds to terminal oxygens as they have room for.
    valences[(numbers == 16) & (degrees > 2)] = 2 * degrees[(numbers == 16) & (degrees > 2)] - 2
    valences[(numbers == 15) & (degrees > 3)] = 5
    # Ammonium, and the two halves of a nitro group or an N-oxide.
    charges[(numbers == 7) & (degrees == 4)] = 1
    for bond in np.argsort(-lengths):
        nitrogen, oxygen = sorted(bonds[bond], key=lambda atom: numbers[atom])
        is_oxide = (*numbers[[nitrogen, oxygen]], *degrees[[nitrogen, oxygen]]) == (7, 8, 3, 1)
        if is_oxide and lengths[bond] < 1.33 and not charges[nitrogen]:
            charges[nitrogen], charges[oxygen] = 1, -1
    room = np.maximum(valences + charges - degrees, 0).astype(np.intp)

    if len(bonds):
        ends = bonds.T.ravel(), np.tile(np.arange(len(bonds)), 2)
        incidence = csr_array((np.ones(2 * len(bonds)), ends), shape=(count, len(bonds)))
        # The bonds of an atom with two multiple bonds cancel, as do those of a trigonal one.
        pull = np.zeros((count, 3))
        np.add.at(
            pull, bonds.T.ravel(), np.vstack([vectors, -vectors]) / np.tile(lengths, 2)[:, None]
        )
        imbalance = np.linalg.norm(pull, axis=1)
        limit = np.where((degrees == 2) & (imbalance > 0.7), np.minimum(room, 1), room)
        is_trigonal = (numbers == 6) & (degrees == 3) & (imbalance < 0.25)
        double = shortening - _DOUBLE + 0.05 * is_trigonal[bonds].sum(axis=1)
        gains = np.concatenate([double, np.minimum(shortening - _TRIPLE, double)])
        both = hstack([incidence, incidence])
        best = milp(-gains, constraints=LinearConstraint(both, ub=limit), integrality=1,
                    bounds=Bounds(0, gains > 0))  # fmt: skip
        extra = np.rint(best.x).astype(np.intp).reshape(2, -1).sum(axis=0)
        orders, room = orders + extra, room - (incidence @ extra).astype(np.intp)
    return orders, charges, room
