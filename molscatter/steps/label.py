"""DFT labels for the molecules that lack them, and relaxation at the DFT level."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.chem.dft import Method
from molscatter.chem.dft.pool import DEFAULT_TIMEOUT, Job, Outcome, Pool
from molscatter.chem.dft.properties import QUANTITIES, compute_free_atoms, free_densities, values_of
from molscatter.density import FreeAtoms
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import progress_bar
from molscatter.storage.densities import with_density
from molscatter.storage.records import Failure, Label, Provenance, versions_of
from molscatter.storage.store import Store


@dataclass
class Labelling:
    """What one call did."""

    labelled: int = 0
    failures: list[Failure] = field(default_factory=list)
    failed_before: int = 0
    """Left alone, without `retry_failed`."""
    postponed: int = 0
    """Not started within the budget of seconds."""


def label(
    store: Store,
    method: Method,
    ids: ArrayLike | None = None,
    forces: bool = False,
    retry_failed: bool = False,
    workers: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    memory: float | None = None,
    seconds: float | None = None,
    skip_unfit: bool = False,
    density: bool = False,
) -> Labelling:
    """Label those of `ids`, or of all molecules, that lack what is asked of `method`.

    Each label or failure is stored as soon as it is known. The longest job starts first; under a
    budget of `seconds` they start in the order given, and none after the time is up. A molecule
    that the method cannot treat refuses the whole call, or with `skip_unfit` counts as a failure.
    `workers`, `timeout` and `memory` are those of `Pool`.
    """
    until = math.inf if seconds is None else time.monotonic() + seconds
    pool = Pool(workers, timeout, memory)
    store.require_molecules()
    lacking = unlabelled(store, method, ids, forces, density, retry_failed=True)
    pending = unlabelled(store, method, lacking, forces, density, retry_failed)
    report = Labelling(failed_before=len(lacking) - len(pending))
    if not len(pending):
        return report

    from molscatter.chem.dft import calculation, planning  # PySCF is slow to import

    provenance = _provenance(method)
    durations, elements = {}, set()
    for molecule in store.molecules(pending):
        if not (cause := planning.unfitness(molecule, method)):
            durations[molecule.id] = planning.duration(molecule, method)
            elements.update(molecule.numbers.tolist())
        elif skip_unfit:
            report.failures.append(Failure(molecule.id, cause))
        else:
            raise MolscatterError(
                f"molecule {molecule.title}: {cause}; "
                "nothing was computed (--skip-unfit labels the others)"
            )
    store.add_failures(provenance, report.failures)
    queue = list(durations)
    if seconds is None:
        queue.sort(key=durations.__getitem__, reverse=True)

    def fail(molecule: Molecule, cause: str, log: str) -> None:
        report.failures.append(Failure(molecule.id, cause, log))
        store.add_failures(provenance, report.failures[-1:])
        advance(1)

    def jobs() -> Iterator[Job]:
        free = free_densities(atoms) if density else None
        task = partial(calculation.calculate, forces=forces, atoms=free)
        for start in range(0, len(queue), 100):  # a stream would pin the store's files for days
            for molecule in list(store.molecules(queue[start : start + 100])):
                if lost := [atom for atom in lost_atoms if atom.key.numbers[0] in molecule.numbers]:
                    fail(molecule, f"free atom {lost[0].key.formula}: {lost[0].cause}", lost[0].log)
                else:
                    yield planning.plan(task, molecule, method, pool.memory)

    with pool, progress_bar(f"labelling with {method}", len(queue)) as advance:
        lost_atoms = _add_free_atoms(store, method, provenance, elements, pool)
        atoms = store.atom_references(method)
        for outcome in pool.run(jobs(), until):
            if outcome.cause is not None:
                fail(outcome.key, outcome.cause, outcome.log)
                continue
            result, values = outcome.result, values_of(outcome.key, outcome.result, atoms)
            done = Label(outcome.key.id, values, result.forces, result.density)
            store.add_labels(provenance, [done], QUANTITIES)
            report.labelled += 1
            advance(1)
    report.postponed = len(pending) - report.labelled - len(report.failures)
    return report


def unlabelled(
    store: Store,
    method: Method,
    ids: ArrayLike | None = None,
    forces: bool = False,
    density: bool = False,
    retry_failed: bool = False,
) -> NDArray[np.int64]:
    """The ids that `label` would work on, in the order given."""
    wanted = store.ids() if ids is None else np.fromiter(dict.fromkeys(np.ravel(ids)), np.int64)
    failed = [] if retry_failed else [failure.id for failure in store.failures(method, logs=False)]
    done = np.isin(wanted, store.labelled(method, forces))
    if density:
        done &= np.isin(wanted, with_density(store, store.source_of(method)))
    return wanted[~done & ~np.isin(wanted, failed)]


def free_atoms(store: Store, method: Method, elements: Iterable[int]) -> FreeAtoms:
    """The densities of those elements' free atoms, which the store keeps once they are computed."""
    if lacking := set(elements).difference(free_densities(store.atom_references(method))):
        with Pool() as pool:
            for done in _add_free_atoms(store, method, _provenance(method), lacking, pool):
                raise MolscatterError(f"free atom {done.key.formula}: {done.cause}")
    return free_densities(store.atom_references(method))


def relax(
    molecules: Sequence[Molecule],
    method: Method,
    workers: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    memory: float | None = None,
) -> Iterator[tuple[Molecule, Molecule | Failure]]:
    """Yields each molecule, as it finishes, with its form at the nearest minimum or its failure.

    A method that does not fit all of them is refused before any work.
    """
    from molscatter.chem.dft import planning, relaxation

    planning.check_method(method)
    for molecule in molecules:
        if cause := planning.unfitness(molecule, method):
            raise MolscatterError(f"molecule {molecule.title}: {cause}")
    queue = sorted(molecules, key=partial(planning.duration, method=method), reverse=True)
    with Pool(workers, timeout, memory) as pool, progress_bar("relaxing", len(queue)) as advance:
        jobs = (planning.plan(relaxation.relax, each, method, pool.memory) for each in queue)
        for done in pool.run(jobs):
            advance(1)
            yield done.key, done.result or Failure(done.key.id, str(done.cause), done.log)


def headlines(store: Store, failures: Sequence[Failure]) -> list[str]:
    """Each failure's molecule and cause."""
    molecules = store.molecules([failure.id for failure in failures])
    return [f"{m.title}: {failure.cause}" for m, failure in zip(molecules, failures, strict=True)]


def _provenance(method: Method) -> Provenance:
    from molscatter.chem.dft import planning

    planning.check_method(method)
    versions = versions_of("pyscf", "numpy") | planning.describe_functional(method)
    return Provenance(str(method), method, versions)


def _add_free_atoms(
    store: Store, method: Method, provenance: Provenance, elements: Iterable[int], pool: Pool
) -> list[Outcome]:
    """Computes the references that the store lacks, and returns those that failed."""
    known, failed = free_densities(store.atom_references(method)), []
    for done in compute_free_atoms(set(elements).difference(known), method, pool):
        if done.cause is None:
            store.add_atom_references(provenance, {done.key.formula: done.result})
        else:
            failed.append(done)
    return failed
