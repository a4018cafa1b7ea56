"""Reactions between SMILES, such as `2 [H][H] + O=O >> 2 O`."""

import re
from collections import defaultdict
from fractions import Fraction

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import symbols
from molscatter.molecules.molecule import Molecule

type Reaction = list[tuple[Fraction, Molecule]]
"""Each species once, after its coefficient, which is negative for a reactant."""

_PLUS = re.compile(r"\+(?![^\[\]]*\])")  # a charge stands inside brackets
_TERM = re.compile(r"(\d{1,9}/[1-9]\d{0,9}|\d{0,9}\.\d{1,9}|\d{1,9})?\s*\*?\s*([^\s\d]\S*)")
_EXAMPLE = "write it in SMILES, as 'C#C + 2 [H][H] >> CC'"


def read_reaction(text: str) -> Reaction:
    """The species of a balanced reaction, with geometries built from their SMILES.

    Raises:
        MolscatterError: It is malformed or unbalanced.
    """
    try:
        return _read(text)
    except MolscatterError as error:
        raise MolscatterError(f"the reaction {text[:200]!r}: {error}") from None


def _read(text: str) -> Reaction:
    sides = text.split(">>")
    if len(sides) != 2:
        raise MolscatterError(f"it needs one >> between reactants and products; {_EXAMPLE}")
    reactants, products = map(_read_side, sides)
    _check_balance(reactants, products)
    molecules = {molecule.smiles: molecule for _, molecule in reactants + products}
    net = dict.fromkeys(molecules, Fraction())
    for sign, side in ((-1, reactants), (1, products)):
        for coefficient, molecule in side:
            net[molecule.smiles] += sign * coefficient
    return [(net[smiles], molecule) for smiles, molecule in molecules.items() if net[smiles]]


def _read_side(text: str) -> Reaction:
    from molscatter.chem.readers import from_smiles  # RDKit is slow to import

    side = []
    for term in map(str.strip, _PLUS.split(text)):
        match = _TERM.fullmatch(term)
        if not match:
            cause = f"{term[:60]!r} is no coefficient and SMILES" if term else "a term is empty"
            raise MolscatterError(f"{cause}; {_EXAMPLE}")
        for smiles in match[2].split("."):  # as in reaction SMILES, a dot parts two species
            try:
                side.append((Fraction(match[1] or 1), from_smiles(smiles)))
            except MolscatterError as error:
                raise MolscatterError(f"{smiles[:60]!r}: {error}") from None
    return side


def _check_balance(reactants: Reaction, products: Reaction) -> None:
    left, right = _totals(reactants), _totals(products)
    faults = [
        f"{what} is {float(left[what]):g} on the left and {float(right[what]):g} on the right"
        for what in sorted({*left, *right})
        if left[what] != right[what]
    ]
    if faults:
        raise MolscatterError(f"it is unbalanced: {', '.join(faults)}")


def _totals(side: Reaction) -> defaultdict[str, Fraction]:
    totals: defaultdict[str, Fraction] = defaultdict(Fraction)
    for coefficient, molecule in side:
        totals["the charge"] += coefficient * molecule.charge
        for symbol in symbols(molecule.numbers):
            totals[symbol] += coefficient
    return totals
