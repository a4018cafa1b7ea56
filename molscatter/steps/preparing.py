"""Where in the store a preset's densities lie, and the values that a model corrects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from molscatter.chem.dft import Method
from molscatter.chem.dft.properties import free_densities
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError
from molscatter.features.density_integrals import DensityIntegrals
from molscatter.features.descriptor import Descriptor
from molscatter.features.presets import DEFAULT_PRESET
from molscatter.models.arrays import Rows
from molscatter.models.file import load_model
from molscatter.models.preparation import Preparation
from molscatter.molecules.molecule import Molecule, naming
from molscatter.output.progress import say
from molscatter.steps.label import free_atoms
from molscatter.steps.train_density import is_density
from molscatter.storage.densities import TABLE, density_source, read_densities, with_density
from molscatter.storage.records import Property, Run
from molscatter.storage.snapshot import Ids
from molscatter.storage.store import Store

SMALL_SET = 1000  # molecules; the kernel on read-outs gains more from further ones


def resolve_base(store: Store, target: Property, delta: str | None) -> Property | None:
    """`delta` is a property, or a source that has the target's column."""
    if not delta:
        return None
    names = {source["name"] for source in store.sources()}
    base = store.resolve(f"{target.column}@{delta}" if delta in names else delta)
    if set(base.codes) & set(target.codes):
        raise MolscatterError(f"{base.name} is the target itself; --delta names a cheaper value")
    if base.unit and target.unit and base.unit != target.unit:
        raise MolscatterError(f"{base.name} is in {base.unit}, and {target.name} in {target.unit}")
    return base


def default_preset(store: Store, base: Property | None, model: str | None, ids: Ids) -> str:
    """A cheap method's density comes free with its value, and on a small set it is worth having."""
    method = base and len(base.sources) == 1 and method_of(store, base.sources[0])
    if not method or model or len(ids) > SMALL_SET:
        return DEFAULT_PRESET
    has_density = np.isin(ids, with_density(store, store.source_of(method)))
    return "scf" if has_density.all() else DEFAULT_PRESET


def with_origin(
    store: Store, descriptor: Descriptor, elements: Sequence[int], *properties: Property | None
) -> Descriptor:
    """Sets where a preset's densities come from: by preference, from those properties' sources."""
    if not isinstance(descriptor, DensityIntegrals):
        return descriptor
    sources = {source["name"]: source for source in store.sources()}
    preferred = [known.sources[0] for known in properties if known]
    if descriptor.density == "learned":
        runs = {run.target: run for run in store.runs() if run in store.current_runs().values()}
        found = [runs[name] for source in preferred if (name := f"{DENSITY}@{source}") in runs]
        if not (found := found or [run for run in runs.values() if is_density(run.target)][::-1]):
            raise MolscatterError(
                f"the preset 'learned' needs an operator: run `molscatter train --target {DENSITY}`"
            )
        return replace(descriptor, origin=found[0].key)
    if descriptor.density == "scf":
        # Another method's density would cost a second calculation for each prediction.
        named = [n for n in preferred if sources[n]["kind"] == "dft" or TABLE in sources[n]]
        code = density_source(store, named[0] if named else None)
    else:
        methods = [method for name in preferred if (method := method_of(store, name))]
        free_atoms(store, method := methods[0] if methods else Method(), elements)
        code = store.source_of(method)
    return replace(descriptor, origin=store.sources()[code]["name"])


def _base_preparation(store: Store, base: Property, target: Property) -> Preparation:
    if len(base.sources) == 1 and (method := method_of(store, base.sources[0])):
        energies = {s: atom["energy"] for s, atom in store.atom_references(method).items()}
        return Preparation(base=base.qualified, method=method, references=energies)
    column = base.column if base.column != target.column else ""
    return Preparation(base=base.qualified, column=column, unit=base.unit)


def preparation_for(
    store: Store,
    descriptor: Descriptor,
    base: Property | None = None,
    target: Property | None = None,
) -> Preparation:
    needs = _base_preparation(store, base, target) if base and target else Preparation()
    if not isinstance(descriptor, DensityIntegrals):
        return needs
    needs = replace(needs, density=descriptor.density)
    if descriptor.density == "learned":
        return replace(needs, operator=load_model(_operator_run(store, descriptor).model_path))
    method = method_of(store, descriptor.origin)
    atoms = free_densities(store.atom_references(method or Method()))
    return replace(needs, atoms=atoms, method=method if needs.density == "scf" else needs.method)


def with_densities(
    store: Store, descriptor: Descriptor, molecules: list[Molecule]
) -> list[Molecule]:
    """The molecules, with the densities that the descriptor scatters, if it scatters any."""
    if not isinstance(descriptor, DensityIntegrals):
        return molecules
    if descriptor.density == "scf":
        ids, source = [m.id for m in molecules], density_source(store, descriptor.origin)
        densities = read_densities(store, source, ids)
        return [replace(m, density=d) for m, d in zip(molecules, densities, strict=True)]
    needs = preparation_for(store, descriptor)
    for molecule in molecules if needs.operator else ():
        with naming(molecule):
            needs.check(molecule)
    return needs.with_cheap_densities(molecules)


def unseen_by_operator(
    store: Store, descriptor: Descriptor, groups: Ids, tests: list[Rows]
) -> list[Rows]:
    """The test sets, less the molecules whose SCF densities went into the learned ones."""
    if not (tests and isinstance(descriptor, DensityIntegrals) and descriptor.density == "learned"):
        return tests
    seen = _operator_run(store, descriptor).arrays["ids"]
    fair = ~np.isin(groups, [seen, store.column("graph", seen)])  # a group is a graph, or an id
    if not (kept := [test[fair[test]] for test in tests if fair[test].any()]):
        raise MolscatterError(
            "the operator was trained on all the test molecules, which would flatter the errors; "
            "label more molecules, or use --folds 0"
        )
    if dropped := sum(map(len, tests)) - sum(map(len, kept)):
        say(f"not tested: {dropped} molecules that the operator was trained on")
    return kept


def method_of(store: Store, source: str) -> Method | None:
    """None for a source that is not DFT."""
    (record,) = (each for each in store.sources() if each["name"] == source)
    return (
        Method(record["settings"]["xc"], record["settings"]["basis"])
        if record["kind"] == "dft"
        else None
    )


def _operator_run(store: Store, descriptor: DensityIntegrals) -> Run:
    if (run := store.run(descriptor.origin)) is None:
        raise MolscatterError(
            f"the operator's run is gone; run `molscatter train --target {DENSITY}`"
        )
    return run
