"""A second model, for the geometries that are built from SMILES.

A model of DFT minima is ten times worse on force-field geometries, and does not know it. So the
training molecules are built again from their bonds, as `predict` would build them, and a model is
fitted to those geometries and the original labels. A model that started from a potential
relaxes them with it first.
"""

from dataclasses import replace

import numpy as np

from molscatter.chem.rebuilding import rebuild_all
from molscatter.errors import MolscatterError
from molscatter.features.presets import DEFAULT_PRESET
from molscatter.models.arrays import Rows
from molscatter.models.model import Model
from molscatter.models.training.blueprint import (
    Blueprint,
    TrainingSet,
    descriptor_for,
    fit_model,
)
from molscatter.models.training.fitting import Chosen, default_model
from molscatter.models.training.rival import within_kernel_limits
from molscatter.models.training.start import Choice, started
from molscatter.models.validation.splits import MIN_GROUPS
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import say
from molscatter.scattering.devices import requested_jobs
from molscatter.workers import usable_cores


def with_smiles_path(choice: Choice, *, model: str | None) -> Model:
    """The fitted model with a `from_smiles`, where it needs one and the data allow one.

    Args:
        choice: The model of the geometries as they were given. The second one shares its
            blueprint, as far as that needs no DFT.
        model: The regressor that the user named, if any.
    """
    blueprint, data, fitted, _ = choice
    if fitted.model.geometries.cover_built:
        return fitted.model
    trusted = np.setdiff1d(np.arange(len(data)), [label.row for label in fitted.wrong_labels])
    data = replace(data, forces=None, features=None).take(trusted)
    rows = within_kernel_limits(data, _one_for_each_graph(data, lowest=blueprint.target.is_energy))
    if len(rows) < MIN_GROUPS:
        return fitted.model

    if blueprint.densities:
        descriptor = descriptor_for(DEFAULT_PRESET, "torch", data.molecules)
        blueprint = replace(blueprint, preset=DEFAULT_PRESET, descriptor=descriptor, densities=None)
        model = None
    if blueprint.start or (blueprint.base and not blueprint.base.is_cheap):
        blueprint = replace(blueprint, base=None)
    built = _rebuilt(data.take(rows), blueprint)
    if len(np.unique(built.graphs)) < MIN_GROUPS:
        return fitted.model

    chosen = Chosen(model) if model else default_model(blueprint.descriptor, built.molecules)
    blueprint, learned = replace(blueprint, **chosen._asdict()), built
    if blueprint.start:
        blueprint, learned = started(blueprint, built, blueprint.start, relax=True)
    say(f"fitting {blueprint.model} to {len(built)} geometries built from SMILES")
    second = fit_model(blueprint, learned).model
    uncertainty = fitted.model.uncertainty.contrasted(own=data.molecules, built=built.molecules)
    return replace(fitted.model, uncertainty=uncertainty, from_smiles=second)


def _one_for_each_graph(data: TrainingSet, *, lowest: bool) -> Rows:
    """A SMILES stands for its lowest conformer's energy, and for its median value of all else."""
    conformers: dict[tuple[int, int, int], list[int]] = {}
    for row in np.argsort(data.values, kind="stable").tolist():
        molecule = data.molecules[row]
        key = int(data.graphs[row]), molecule.charge, max(molecule.multiplicity, 2)
        conformers.setdefault(key, []).append(row)
    return np.sort([same[0 if lowest else len(same) // 2] for same in conformers.values()])


def _rebuilt(data: TrainingSet, blueprint: Blueprint) -> TrainingSet:
    """Those that can be built, with their built geometries."""
    jobs = requested_jobs() or 1
    geometries = rebuild_all(data.molecules, workers=usable_cores() if jobs < 0 else jobs)
    found = {
        row: replace(built, properties=data.molecules[row].properties)
        for row, built in enumerate(geometries)
        if built and _fits(blueprint, built)
    }
    if blueprint.base:
        attached = zip(found, blueprint.base.attach(list(found.values())), strict=True)
        found = {row: molecule for row, molecule in attached if isinstance(molecule, Molecule)}
    data = data.take(np.array(list(found), np.intp))
    return replace(data, molecules=list(found.values()), groups=data.graphs)


def _fits(blueprint: Blueprint, molecule: Molecule) -> bool:
    try:
        blueprint.descriptor.check(molecule)
    except MolscatterError:
        return False
    return True
