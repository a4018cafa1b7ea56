"""Structural formulas."""

import base64
from collections import Counter

from rdkit import Chem, rdBase
from rdkit.Chem import rdDepictor
from rdkit.Chem.Draw import rdMolDraw2D

from molscatter.chem.perception import smiles_of
from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.molecule import Molecule

MAX_ATOMS = 300  # chosen by eye: more cannot be made out on a card
WIDTH, HEIGHT, BOND_LENGTH = 240, 150, 28  # pixels
# RDKit's fluorine, phosphorus, sulfur and chlorine are too pale to read on white.
DARKER = {9: (0.0, 0.5, 0.5), 15: (0.75, 0.35, 0.0), 16: (0.55, 0.45, 0.0), 17: (0.0, 0.5, 0.0)}
_SUPERSCRIPTS = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")


def drawing(molecule: Molecule) -> str | None:
    """An SVG image as a data URL, or None for a molecule too large to make out."""
    if len(molecule.numbers) > MAX_ATOMS:
        return None
    canvas = rdMolDraw2D.MolDraw2DSVG(WIDTH, HEIGHT)
    options = canvas.drawOptions()
    options.clearBackground = False
    options.fixedBondLength = BOND_LENGTH
    options.bondLineWidth = 1.5
    options.updateAtomPalette(DARKER)
    with rdBase.BlockLogs():
        graph = drawn_graph(molecule)
        rdDepictor.Compute2DCoords(graph)
        rdMolDraw2D.PrepareAndDrawMolecule(canvas, graph)
    canvas.FinishDrawing()
    return svg_url(canvas.GetDrawingText().encode())


def drawn_graph(molecule: Molecule) -> Chem.Mol:
    """That of its own SMILES, or else of its geometry.

    Where no Lewis structure fits, the bonds have no order, and RDKit draws them dotted.
    """
    own = Chem.MolFromSmiles(molecule.smiles) if molecule.smiles else None
    if own is not None and _describes(own, molecule):
        return own
    perceived = smiles_of(molecule)
    graph = Chem.MolFromSmiles(perceived) if perceived else None
    if graph is not None and _describes(graph, molecule):
        return graph
    return _skeleton(molecule)


def charged_formula(molecule: Molecule) -> str:
    """Such as `C2H6O`, `H4N⁺` or `O4S²⁻`."""
    if not molecule.charge:
        return molecule.formula
    size = "" if abs(molecule.charge) == 1 else str(abs(molecule.charge))
    sign = "+" if molecule.charge > 0 else "-"
    return molecule.formula + (size + sign).translate(_SUPERSCRIPTS)


def svg_url(image: bytes) -> str:
    """The image as a data URL."""
    return "data:image/svg+xml;base64," + base64.b64encode(image).decode()


def _describes(graph: Chem.Mol, molecule: Molecule) -> bool:
    """A file's SMILES may be of another form, such as the acid of an anion."""
    numbers = Counter(atom.GetAtomicNum() for atom in Chem.AddHs(graph).GetAtoms())
    same_atoms = numbers == Counter(molecule.numbers.tolist())
    return same_atoms and Chem.GetFormalCharge(graph) == molecule.charge


def _skeleton(molecule: Molecule) -> Chem.Mol:
    skeleton = Chem.RWMol()
    for number in molecule.numbers.tolist():
        atom = Chem.Atom(number)
        atom.SetNoImplicit(True)
        skeleton.AddAtom(atom)
    for first, second in find_bonds(molecule).tolist():
        skeleton.AddBond(first, second, Chem.BondType.ZERO)
    skeleton.UpdatePropertyCache(strict=False)
    return skeleton
