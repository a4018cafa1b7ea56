"""Labels and free atoms by any method, with no store."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from molscatter.chem.methods.contract import (
    FINE_FIT,
    TOTAL_ENERGY,
    Computed,
    FreeAtom,
    LabelMethod,
    Request,
)
from molscatter.density import FreeAtoms
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ATOMIZATION_ENERGY
from molscatter.workers import Job, Outcome, Pool, attempt, run_here

BATCH_SECONDS = 0.2  # of work in one job; sending a job to a worker takes under a millisecond

type References = Mapping[str, FreeAtom]
"""A method's free atoms, by symbol."""


def compute_labels(
    method: LabelMethod,
    molecules: Sequence[Molecule],
    *,
    free_atoms: References,
    forces: bool = False,
    density: bool = False,
    workers: int | None = None,
) -> list[Computed | MolscatterError]:
    """Each molecule's label, or why it has none, in order.

    Args:
        method: An `in_process` one runs here, and any other in worker processes.
        molecules: The molecules, with their charges and spins.
        free_atoms: By symbol, as from `compute_free_atoms` or a store. A molecule with an element
            that is missing gets no `atomization_energy`, and can get no density.
        forces: Whether to compute the forces.
        density: Whether to compute the electron density.
        workers: The most processes. By default, one for each usable core.
    """
    check_request(method, forces=forces, density=density)
    copies = [replace(molecule) for molecule in molecules]  # a repeated one is a key of its own
    results: dict[Molecule, Computed | MolscatterError] = {}
    for molecule in copies:
        cause = method.unfitness(molecule)
        if cause:
            results[molecule] = MolscatterError(f"{method}: {cause}")
    fit = [molecule for molecule in copies if molecule not in results]
    run = partial(run_labels, method, fit, free_atoms=free_atoms, forces=forces, density=density)
    if method.in_process:
        outcomes = list(run(pool=None))
    else:
        with Pool(workers) as pool:
            outcomes = list(run(pool=pool))
    for outcome in outcomes:
        results[outcome.key] = outcome.result or MolscatterError(f"{method}: {outcome.cause}")
    return [results[molecule] for molecule in copies]


def compute_free_atoms(method: LabelMethod, elements: Iterable[int]) -> dict[str, FreeAtom]:
    """The method's neutral atoms of those atomic numbers, by symbol.

    Raises:
        MolscatterError: If the method cannot run, or cannot compute one of them.
    """
    method.check()
    atoms = {}
    with Pool() as pool:
        for outcome in run_free_atoms(method, elements, pool=None if method.in_process else pool):
            if outcome.cause:
                raise MolscatterError(f"{method}: free atom {outcome.key}: {outcome.cause}")
            atoms[outcome.key] = outcome.result
    return atoms


def free_densities(atoms: References) -> FreeAtoms:
    """The densities of those atoms that have one, by atomic number."""
    return {atomic_numbers[s]: atom["density"] for s, atom in atoms.items() if "density" in atom}


def check_request(method: LabelMethod, *, forces: bool = False, density: bool = False) -> None:
    """Refuses what the method cannot give."""
    if forces and not method.has_forces:
        raise MolscatterError(f"{method} gives no forces")
    if density and not method.has_density:
        raise MolscatterError(f"{method} gives no electron density; use a DFT method")


def run_free_atoms(
    method: LabelMethod, elements: Iterable[int], *, pool: Pool | None
) -> Iterator[Outcome]:
    """Yields a `FreeAtom` or a failure for each element, keyed by its symbol.

    They run in `pool`, or without one in this process.
    """
    jobs = []
    for number in sorted({int(number) for number in elements}, reverse=True):
        atom, symbol = Molecule(np.array([number]), np.zeros(3)), chemical_symbols[number]
        cause = method.unfitness(atom)
        if cause:
            yield Outcome(symbol, None, cause=cause)
        else:
            memory = _memory(method, atom, pool)
            jobs.append(Job(symbol, partial(method.free_atom, atom, memory=memory), memory))
    yield from pool.run(jobs) if pool else run_here(jobs)


def run_labels(
    method: LabelMethod,
    molecules: Iterable[Molecule],
    *,
    free_atoms: References,
    forces: bool,
    density: bool,
    pool: Pool | None,
    until: float = math.inf,
) -> Iterator[Outcome]:
    """Yields a `Computed` or a failure for each molecule as it finishes, keyed by the molecule.

    They must fit the method. They run in `pool`, or without one in this process, and none starts
    after the monotonic time `until`.
    """
    densities = free_densities(free_atoms) if density else None
    coarse = any("density" in atom and FINE_FIT not in atom for atom in free_atoms.values())

    def job(batch: list[Molecule]) -> Job:
        memory = max(_memory(method, molecule, pool) for molecule in batch)
        request = Request(forces=forces, free_densities=densities, memory=memory, coarse_fit=coarse)
        return Job(batch, partial(_compute_batch, method, batch, request), memory)

    run = pool.run if pool else run_here
    batches: Iterable[list[Molecule]] = _batches(method, molecules)
    while batches:
        suspects = []
        for done in run(map(job, batches), until):
            if done.cause is None:
                for molecule, outcome in zip(done.key, done.result, strict=True):
                    result = outcome.result and _measured_from(free_atoms, molecule, outcome.result)
                    yield Outcome(molecule, result, outcome.cause, done.log + outcome.log)
            elif len(done.key) == 1:
                yield replace(done, key=done.key[0])
            else:  # one of them crashed or hung the worker: the next round finds out which
                suspects += [[molecule] for molecule in done.key]
        batches = suspects


def _batches(method: LabelMethod, molecules: Iterable[Molecule]) -> Iterator[list[Molecule]]:
    batch: list[Molecule] = []
    seconds = 0.0
    for molecule in molecules:
        batch.append(molecule)
        seconds += method.seconds(molecule)
        if seconds >= BATCH_SECONDS:
            yield batch
            batch, seconds = [], 0.0
    if batch:
        yield batch


def _memory(method: LabelMethod, molecule: Molecule, pool: Pool | None) -> float:
    return method.memory(molecule, budget=pool.memory if pool else math.inf)


def _compute_batch(method: LabelMethod, batch: list[Molecule], request: Request) -> list[Outcome]:
    return [attempt(None, partial(_compute, method, molecule, request)) for molecule in batch]


def _compute(method: LabelMethod, molecule: Molecule, request: Request) -> Computed:
    computed = method.compute(molecule, request)
    if not math.isfinite(computed.values[TOTAL_ENERGY]):
        raise MolscatterError("its energy is not a finite number; check the geometry")
    if computed.forces is not None and not np.isfinite(computed.forces).all():
        raise MolscatterError("its forces are not finite numbers; check the geometry")
    return computed


def _measured_from(atoms: References, molecule: Molecule, computed: Computed) -> Computed:
    """With its atomization energy, if all its free atoms are known."""
    symbols = [chemical_symbols[number] for number in molecule.numbers]
    if not atoms.keys() >= set(symbols):
        return computed
    apart = sum(atoms[symbol]["energy"] for symbol in symbols)
    atomization = {ATOMIZATION_ENERGY: computed.values[TOTAL_ENERGY] - apart}
    return replace(computed, values={**atomization, **computed.values})
