"""Structural formulas."""

import base64
from contextlib import suppress

from rdkit import Chem, rdBase
from rdkit.Chem import rdDepictor, rdDetermineBonds
from rdkit.Chem.Draw import rdMolDraw2D

from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.molecule import Molecule

MAX_ATOMS = 300


def drawing(molecule: Molecule) -> str | None:
    """An SVG image as a data URL, or None for a molecule too large to make out."""
    if len(molecule.numbers) > MAX_ATOMS:
        return None
    canvas = rdMolDraw2D.MolDraw2DSVG(240, 150)
    options = canvas.drawOptions()
    options.clearBackground, options.fixedBondLength, options.bondLineWidth = False, 28, 1.5
    with rdBase.BlockLogs():
        graph = _graph(molecule)
        rdDepictor.Compute2DCoords(graph)
        rdMolDraw2D.PrepareAndDrawMolecule(canvas, graph, kekulize=False)
    canvas.FinishDrawing()
    return (
        "data:image/svg+xml;base64," + base64.b64encode(canvas.GetDrawingText().encode()).decode()
    )


def _graph(molecule: Molecule) -> Chem.Mol:
    """From the geometry, since that is what the model saw."""
    skeleton = Chem.RWMol()
    for number in molecule.numbers.tolist():
        skeleton.GetAtomWithIdx(skeleton.AddAtom(Chem.Atom(number))).SetNoImplicit(True)
    for first, second in find_bonds(molecule).tolist():
        skeleton.AddBond(first, second, Chem.BondType.SINGLE)
    # Radicals and metals have no bond orders that RDKit can find. They keep all their hydrogens.
    with suppress(ValueError, RuntimeError, IndexError):
        graph = Chem.Mol(skeleton)
        rdDetermineBonds.DetermineBondOrders(
            graph, molecule.charge, embedChiral=False, maxIterations=2000
        )
        graph = Chem.RemoveHs(graph)
        Chem.Kekulize(graph, clearAromaticFlags=True)
        return graph
    skeleton.UpdatePropertyCache(strict=False)
    return skeleton
