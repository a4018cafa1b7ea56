"""The lowest conformer of a molecule whose geometry was built from its bonds."""

from collections.abc import Sequence

import torch

from molscatter.interrupts import handler_restored
from molscatter.models.minima.descent import Descent, Tolerance, race
from molscatter.models.minima.surface import Surface
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.bonds import changed_bonds
from molscatter.molecules.molecule import Molecule, is_built
from molscatter.scattering.cores import across_threads

TOLERANCE = Tolerance(force=0.3, fall=1e-3)
SEARCHED_ATOMS = 5000  # at a time, which bounds the memory


def lowest_conformers(surface: Surface, molecules: Sequence[Molecule]) -> list[Molecule]:
    """Each molecule at the lowest minimum that a few force-field conformers lead to.

    Only the positions change. A molecule comes back as it is if its geometry was not built from
    its bonds, or if none of its conformers keeps those bonds on the surface.
    """
    lowest = list(molecules)
    built = [row for row, molecule in enumerate(molecules) if is_built(molecule.geometry)]
    for rows in batches_by_atoms(built, SEARCHED_ATOMS, lambda row: len(molecules[row].numbers)):
        starts = dict(zip(rows, _searched([molecules[row] for row in rows]), strict=True))
        while starts:
            raced = zip(
                starts.items(), race(surface, list(starts.values()), TOLERANCE), strict=True
            )
            starts = {}
            for (row, conformers), descents in raced:
                ends = {
                    start: descent.point
                    for start, descent in zip(conformers, descents, strict=True)
                    if isinstance(descent, Descent)
                }
                intact = [s for s, end in ends.items() if not changed_bonds(s, end.molecule)]
                best = min(ends, key=lambda start: ends[start].energy, default=None)
                if best in intact:
                    lowest[row] = ends[best].molecule
                elif intact:  # they were given up for one that reacted
                    starts[row] = intact
    return lowest


def _searched(molecules: Sequence[Molecule]) -> list[list[Molecule]]:
    """Each one's `low_conformers`. RDKit lets other threads run while it minimizes."""
    from rdkit import rdBase  # slow to import

    from molscatter.chem.generation.search import low_conformers

    # Or the first thread to finish would turn the others' logs back on.
    with rdBase.BlockLogs(), handler_restored():
        return list(across_threads(low_conformers, molecules, torch.device("cpu")))
