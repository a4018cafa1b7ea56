"""The charge that a molecule's bonds imply, where a file has bond orders but no formal charges."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_VALENCES = {1: 1, 5: 3, 6: 4, 7: 3, 8: 2, 9: 1, 14: 4, 15: 3, 16: 2,
             17: 1, 33: 3, 34: 2, 35: 1, 53: 1}  # fmt: skip
_FREE_IONS = {3: 1, 11: 1, 19: 1, 37: 1, 55: 1, 12: 2, 20: 2, 30: 2, 38: 2, 56: 2}
AROMATIC = 1.5


def charge_from_bonds(
    numbers: NDArray[np.int64], bonds: NDArray[np.intp], orders: NDArray[np.float64]
) -> int:
    """The total charge of a molecule that has all its hydrogens and no unpaired electron.

    Args:
        numbers: Atomic numbers, (atoms,).
        bonds: Indices of atoms, (bonds, 2).
        orders: 1, 2, 3 or `AROMATIC`, (bonds,).
    """
    count = len(numbers)
    if count > 1 and not len(bonds):
        return 0
    degrees = np.bincount(bonds.ravel(), minlength=count)
    used = np.bincount(bonds.ravel(), np.floor(orders).repeat(2), count).astype(int)
    is_terminal = np.isin(numbers, (8, 16)) & (degrees == 1)
    oxides = np.bincount(bonds.ravel(), is_terminal[bonds[:, ::-1]].ravel(), count)
    charge = sum(_FREE_IONS.get(number, 0) for number in numbers[degrees == 0].tolist())
    spare = np.zeros(count, int)  # valences that no bond uses yet
    for atom, number in enumerate(numbers.tolist()):
        if number in _VALENCES:
            own, spare[atom] = _on_atom(number, used[atom], degrees[atom], int(oxides[atom]))
            charge += own

    # Neighbours with a valence to spare share it, as in an aromatic ring. What remains is a charge.
    # A single bond joins only atoms outside aromatic systems: some write a carboxylate with two.
    is_aromatic = orders == AROMATIC
    in_system = np.bincount(bonds[is_aromatic].ravel(), minlength=count) > 0
    may_share = is_aromatic | ~in_system[bonds].any(axis=1)
    shared = bonds[may_share & (spare[bonds] > 0).all(axis=1)]
    graph = coo_array((np.ones(len(shared)), tuple(shared.T)), shape=(count, count))
    groups = connected_components(graph, directed=False)[1]
    is_donor = np.isin(numbers, (7, 8, 16)) & (spare == 0) & (degrees > 1)
    ends = np.concatenate([bonds[may_share], bonds[may_share, ::-1]])
    by_donor = np.zeros(count, bool)
    by_donor[ends[is_donor[ends[:, 1]], 0]] = True
    for group in np.unique(groups[spare > 0]):
        members = np.flatnonzero(groups == group)
        is_outer = is_terminal[members]
        outer, inner = spare[members[is_outer]].sum(), spare[members[~is_outer]].sum()
        if outer > inner:  # carboxylate, phosphate, alkoxide
            charge -= outer - inner
        elif (outer + inner) % 2:
            is_carbon = numbers[members] == 6
            if not outer and (by_donor[members] & is_carbon).any():  # pyridinium, amidinium
                charge += 1
            elif not is_carbon.all():  # tetrazolide, an amide's anion, a halide
                charge -= 1
    return int(charge)


def _on_atom(number: int, used: int, degree: int, oxides: int) -> tuple[int, int]:
    """An atom's own charge, and the valences that it has to spare."""
    valence = _VALENCES[number]
    if number == 6 and degree == 1 and used == 3:  # an isocyanide, or carbon monoxide
        return -1, 0
    if number == 7 and (used == 5 or (degree == 3 and oxides > 1)):  # a nitro group
        valence = 5
    elif number > 14 and (oxides or used > valence + 1):  # sulfates, phosphates, PF5
        valence += 2 * max((max(used, degree + min(oxides, 1)) - valence + 1) // 2, 0)
        if number in (15, 33) and degree == 6:
            return -1, 0
        if number in (17, 35, 53):
            valence = max(valence, 2 * oxides - 1)
    if used > valence:
        return (valence - used if number == 5 else used - valence), 0
    return 0, valence - used
