"""Labels for the molecules that lack them, and relaxation, by any label method."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from numpy.typing import ArrayLike, NDArray

from molscatter.chem.methods import find_method
from molscatter.chem.methods.computing import (
    References,
    check_request,
    compute_free_atoms,
    free_densities,
    run_free_atoms,
    run_labels,
)
from molscatter.chem.methods.contract import LabelMethod
from molscatter.chem.methods.spin import atomic_multiplicity
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ATOMIZATION_ENERGY
from molscatter.output.progress import progress_bar, say
from molscatter.storage.densities import with_density
from molscatter.storage.records import Failure, Label, Provenance, versions_of
from molscatter.storage.store import Store
from molscatter.workers import DEFAULT_TIMEOUT, Job, Outcome, Pool, run_here

FAILURES_NAMED = 10  # on the terminal; the store keeps them all
READ_AT_ONCE = 500  # molecules; one stream for them all would pin the store's files for days
WRITE_SECONDS = 2.0  # between a quick method's transactions, and so the most that a kill costs


@dataclass
class Labelling:
    """What one call of `label` did.

    Attributes:
        labelled: The number of molecules that got what was asked.
        failures: Those that did not, with their causes.
        failed_before: The number left alone, without `retry_failed`.
        postponed: The number not started, which the next call takes up.
    """

    labelled: int = 0
    failures: list[Failure] = field(default_factory=list)
    failed_before: int = 0
    postponed: int = 0

    def summary(self, method: LabelMethod) -> str:
        counts = {
            "failed (`label --show-failed` prints the logs)": len(self.failures),
            "failed before (`label --retry-failed` tries them again)": self.failed_before,
            "left for the next run": self.postponed,
        }
        notes = "".join(f"; {count} {what}" for what, count in counts.items() if count)
        return f"labelled {self.labelled} molecules with {method}{notes}"


def label(
    store: Store,
    method: LabelMethod | str,
    ids: ArrayLike | None = None,
    forces: bool = False,
    retry_failed: bool = False,
    workers: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    memory: float | None = None,
    seconds: float | None = None,
    skip_unfit: bool = True,
    density: bool = False,
) -> Labelling:
    """Computes and stores the labels that molecules lack. An interrupted call keeps its work.

    Args:
        store: Where the molecules are, and the labels go.
        method: A label method, or its name.
        ids: The molecules to label. By default, all.
        forces: Whether they need forces too.
        retry_failed: Whether to try again those that failed by this method.
        workers: The most processes. By default, one for each usable core.
        timeout: Seconds for one molecule in a worker.
        memory: GB for all workers. By default, 70% of what is free.
        seconds: No molecule starts after this time, and they start in the order given. Without
            it, the longest starts first.
        skip_unfit: Whether a molecule that the method cannot treat counts as a failure. If False,
            it refuses the whole call.
        density: Whether they need the electron density too.
    """
    method = find_method(method) if isinstance(method, str) else method
    until = math.inf if seconds is None else time.monotonic() + seconds
    pool = Pool(workers=workers, timeout=timeout, memory=memory)
    store.require_molecules()
    check_request(method, forces=forces, density=density)
    asked = partial(unlabelled, store, method, forces=forces, density=density)
    lacking = asked(ids=ids, retry_failed=True)
    pending = asked(ids=lacking, retry_failed=retry_failed)
    report = Labelling(failed_before=len(lacking) - len(pending))
    if not len(pending):
        return report

    method.check()
    durations, elements, unfit = _survey(store, method, pending)
    fits_nothing = not durations and ids is None and not len(store.labelled(method))
    if unfit and (fits_nothing or not skip_unfit):
        raise MolscatterError(f"molecule {headlines(store, unfit[:1])[0]}; nothing was computed")
    queue = list(durations)
    if seconds is None:
        queue.sort(key=durations.__getitem__, reverse=True)

    used_pool = pool if method.in_workers else None
    writer = _Writer(store, method, report, forces=forces, density=density)
    with pool, writer, progress_bar(f"labelling with {method}", len(queue)) as advance:
        writer.fail(unfit)
        lost_atoms = _add_free_atoms(store, method, elements, used_pool)

        def ready() -> Iterator[Molecule]:
            for molecule in _molecules(store, queue):
                lost = [atom for number, atom in lost_atoms.items() if number in molecule.numbers]
                if not lost:
                    yield molecule
                    continue
                advance(1)
                if not lost[0].killed:
                    cause = f"free atom {lost[0].key}: {lost[0].cause}"
                    writer.fail([Failure(molecule.id, cause, lost[0].log)])

        for outcome in run_labels(
            method,
            ready(),
            free_atoms=store.atom_references(method),
            forces=forces,
            density=density,
            pool=used_pool,
            until=until,
        ):
            writer.add(outcome)
            advance(1)
    report.postponed = len(pending) - report.labelled - len(report.failures)
    return report


def unlabelled(
    store: Store,
    method: LabelMethod,
    ids: ArrayLike | None = None,
    forces: bool = False,
    density: bool = False,
    retry_failed: bool = False,
) -> NDArray[np.int64]:
    """The ids that `label` would work on with the same arguments, in the order given."""
    wanted = store.ids() if ids is None else np.fromiter(dict.fromkeys(np.ravel(ids)), np.int64)
    # A molecule whose forces failed may still get an energy, so only a like request is passed over.
    asked = set(_parts(forces=forces, density=density))
    failures = [] if retry_failed else store.failures(method, logs=False)
    failed = [failure.id for failure in failures if asked.issuperset(failure.wanted)]
    done = np.isin(wanted, store.labelled(method, forces=forces))
    if density:
        done &= np.isin(wanted, with_density(store, store.source_of(method)))
    return wanted[~done & ~np.isin(wanted, failed)]


def atom_references(store: Store, method: LabelMethod, elements: Iterable[int]) -> References:
    """The method's free atoms by symbol, with those atomic numbers computed and kept if need be."""
    lacking = _lacking_atoms(store, method, elements)
    if lacking:
        atoms = compute_free_atoms(method, lacking)
        store.add_atom_references(_provenance(method), atoms)
    return store.atom_references(method)


def relax(
    molecules: Sequence[Molecule],
    method: LabelMethod | str,
    workers: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    memory: float | None = None,
) -> Iterator[tuple[Molecule, Molecule | Failure]]:
    """Moves molecules to their nearest minima. The arguments are those of `label`.

    Yields:
        Each molecule as it finishes, with its relaxed form or its failure.

    Raises:
        MolscatterError: Before any work, if the method does not fit them all.
    """
    from molscatter.chem.methods import relaxation  # geomeTRIC is slow to import

    method = find_method(method) if isinstance(method, str) else method
    method.check()
    check_request(method, forces=True)
    for molecule in molecules:
        cause = method.unfitness(molecule)
        if cause:
            raise MolscatterError(f"molecule {molecule.title}: {cause}")
    pool = Pool(workers=workers, timeout=timeout, memory=memory)
    jobs = []
    for molecule in sorted(molecules, key=method.seconds, reverse=True):
        allowed = method.memory(molecule, budget=pool.memory)
        jobs.append(Job(molecule, partial(relaxation.relax, molecule, method, allowed), allowed))
    with pool, progress_bar("relaxing", len(jobs)) as advance:
        for done in pool.run(jobs) if method.in_workers else run_here(jobs):
            advance(1)
            yield done.key, done.result or Failure(done.key.id, str(done.cause), done.log)


def headlines(store: Store, failures: Sequence[Failure]) -> list[str]:
    """Each failure's molecule and cause."""
    molecules = store.molecules([failure.id for failure in failures])
    return [f"{m.title}: {failure.cause}" for m, failure in zip(molecules, failures, strict=True)]


class _Writer:
    """Stores labels and failures: a slow method's at once, and a quick one's in batches."""

    def __init__(
        self, store: Store, method: LabelMethod, report: Labelling, forces: bool, density: bool
    ) -> None:
        self.store, self.method, self.report = store, method, report
        self.provenance = _provenance(method)
        self.wanted = _parts(forces=forces, density=density)
        self.labels: list[Label] = []
        self.failures: list[Failure] = []
        self.written = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write()

    def add(self, outcome: Outcome) -> None:
        id_, computed = outcome.key.id, outcome.result
        if outcome.cause is None:
            self.labels.append(Label(id_, computed.values, computed.forces, computed.density))
        else:
            self.fail([Failure(id_, outcome.cause, outcome.log)])
        if not self.method.in_process or time.monotonic() > self.written + WRITE_SECONDS:
            self._write()

    def fail(self, failures: Iterable[Failure]) -> None:
        self.failures += [replace(failure, wanted=self.wanted) for failure in failures]

    def _write(self) -> None:
        labels, failures = self.labels, self.failures
        self.labels, self.failures = [], []
        self.store.add_labels(self.provenance, labels, self.method.quantities)
        self.store.add_failures(self.provenance, failures)
        self.report.labelled += len(labels)
        self.report.failures += failures
        self.written = time.monotonic()


def _parts(forces: bool, density: bool) -> tuple[str, ...]:
    """As in `Failure.wanted`."""
    return tuple(part for part, asked in {"forces": forces, "density": density}.items() if asked)


def _provenance(method: LabelMethod) -> Provenance:
    return Provenance(str(method), method, versions_of() | method.versions())


def _molecules(store: Store, ids: Sequence[int]) -> Iterator[Molecule]:
    for start in range(0, len(ids), READ_AT_ONCE):
        yield from list(store.molecules(ids[start : start + READ_AT_ONCE]))


def _survey(
    store: Store, method: LabelMethod, ids: NDArray[np.int64]
) -> tuple[dict[int, float], set[int], list[Failure]]:
    """The seconds by id and the elements of those that fit, and the failures of the others."""
    durations, elements, unfit = {}, set(), []
    for molecule in store.molecules(ids):
        cause = method.unfitness(molecule)
        if cause:
            unfit.append(Failure(molecule.id, cause))
        else:
            durations[molecule.id] = method.seconds(molecule)
            elements.update(molecule.numbers.tolist())
    return durations, elements, unfit


def _lacking_atoms(store: Store, method: LabelMethod, elements: Iterable[int]) -> set[int]:
    stored = store.atom_references(method)
    if method.has_density:  # the earliest stores kept only the energies
        return set(elements).difference(free_densities(stored))
    return {number for number in elements if chemical_symbols[number] not in stored}


def _add_free_atoms(
    store: Store, method: LabelMethod, elements: set[int], pool: Pool | None
) -> dict[int, Outcome]:
    """Computes those that the store lacks. Returns those that cannot be had, by atomic number."""
    if ATOMIZATION_ENERGY not in method.quantities:
        return {}
    lost = {}
    for done in run_free_atoms(method, _lacking_atoms(store, method, elements), pool=pool):
        if done.cause is None:
            store.add_atom_references(_provenance(method), {done.key: done.result})
            continue
        lost[atomic_numbers[done.key]] = done
        if done.killed:
            say(f"free atom {done.key}: {done.cause}; its molecules are left for the next run")
    # Version 0.1.0 computed a cation for cerium and for einsteinium.
    for symbol, atom in store.atom_references(method).items():
        observed = atomic_multiplicity(atomic_numbers[symbol])
        if observed and atom.get("multiplicity", observed) != observed:
            cause = "this store's is not the neutral atom; label these molecules in a new store"
            lost[atomic_numbers[symbol]] = Outcome(symbol, None, cause=cause)
    return lost
