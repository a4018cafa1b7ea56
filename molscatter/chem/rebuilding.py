"""The geometry that a molecule would get if it were given as SMILES."""

from collections.abc import Sequence
from functools import partial

from molscatter.chem.perception import smiles_of
from molscatter.chem.readers import from_smiles
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import progress_bar, say
from molscatter.workers import Job, Pool, run_here

BATCH = 50  # molecules to a job: under a second
WORTH_WORKERS = 300  # molecules; fewer are built in less time than a worker takes to start


def rebuild_all(molecules: Sequence[Molecule], *, workers: int = 1) -> list[Molecule | None]:
    """`rebuild` for each, in order. With one worker, no process is started."""
    starts = range(0, len(molecules), BATCH)
    jobs = [
        Job(start, partial(_rebuild_batch, molecules[start : start + BATCH])) for start in starts
    ]
    in_workers = workers > 1 and len(molecules) >= WORTH_WORKERS
    rebuilt: list[Molecule | None] = [None] * len(molecules)
    with Pool(workers) as pool, progress_bar("building from SMILES", len(molecules)) as advance:
        for done in pool.run(jobs) if in_workers else run_here(jobs):
            if done.cause:  # no reason to lose the model that was fitted before this
                say(f"up to {BATCH} molecules could not be built from SMILES: {done.cause}")
                continue
            rebuilt[done.key : done.key + BATCH] = done.result
            advance(len(done.result))
    return rebuilt


def rebuild(molecule: Molecule) -> Molecule | None:
    """None if no SMILES describes the molecule, or no geometry can be built from it."""
    smiles = smiles_of(molecule)
    # The parts of a complex would be set side by side, which its value says nothing about.
    if smiles is None or "." in smiles:
        return None
    try:
        built = from_smiles(smiles)
    except MolscatterError:
        return None
    same_atoms = sorted(built.numbers) == sorted(molecule.numbers)
    same_spin = max(built.multiplicity, 2) == max(molecule.multiplicity, 2)
    return built if same_atoms and same_spin and built.charge == molecule.charge else None


def _rebuild_batch(molecules: Sequence[Molecule]) -> list[Molecule | None]:
    return [rebuild(molecule) for molecule in molecules]
