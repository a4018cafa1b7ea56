"""`molscatter.fit`: training from Python, without a store."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from numpy.typing import ArrayLike

from molscatter.chem.methods import find_method, is_method_name
from molscatter.chem.methods.computing import compute_free_atoms
from molscatter.errors import MolscatterError, WrongLabelWarning, unknown
from molscatter.features.presets import DEFAULT_PRESET
from molscatter.models.arrays import Floats, Forces
from molscatter.models.bases import Base, ImportedBase, MethodBase, base_column
from molscatter.models.inputs import MoleculeLike, as_molecules, is_single, numbered
from molscatter.models.model import Model
from molscatter.models.target import Target, is_extensive
from molscatter.models.training.blueprint import (
    Blueprint,
    TrainingSet,
    descriptor_for,
    groups_of,
    rows_to_learn,
)
from molscatter.models.training.fitting import choose_model
from molscatter.models.training.rival import fit_with_rival
from molscatter.models.training.smiles_path import with_smiles_path
from molscatter.models.training.start import find_start
from molscatter.molecules.bonds import graph_keys
from molscatter.molecules.geometry import elements_of
from molscatter.molecules.molecule import Molecule, quantities_of
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, ENERGY_UNIT, FORCES, Quantity
from molscatter.molecules.tally import Tally
from molscatter.molecules.units import KCAL_PER_EV, spelled


def fit(
    molecules: Iterable[MoleculeLike],
    values: ArrayLike | None = None,
    *,
    target: str | None = None,
    forces: Sequence[ArrayLike | None] | None = None,
    unit: str | None = None,
    preset: str = DEFAULT_PRESET,
    model: str | None = None,
    delta: str | None = None,
    extensive: bool | None = None,
    smiles: bool = True,
    from_scratch: bool = False,
    start: str | Path | None = None,
) -> Model:
    """Train a model on molecules in memory.

    Args:
        molecules: `ase.Atoms` in Å, SMILES or RDKit molecules; five or more.
        values: (molecules,), the labels: energies in kcal/mol, unless `target` names another
            property. Without them, each molecule brings its own.
        target: The property's name. Without `values`, it is read from `atoms.info` or from the
            atoms' calculator, as from a file: `"energy"` is in eV and comes with the atoms' own
            forces. By default it is `"energy"` with `values`, and `"atomization_energy"` without.
        forces: With `values`, each molecule's forces: (atoms, 3) in kcal/mol/Å, or None.
        unit: Of labels whose unit nothing else states. It only names them: to be an energy, with
            forces and a `Calculator`, they must be in `"kcal/mol"`.
        preset: The features.
        model: The regressor. By default, the best for the data.
        delta: Learn the difference from a label method, such as `"gfn2-xtb"`, or from a property
            that the molecules bring.
        extensive: Whether the property adds up over atoms. By default, as its values suggest.
        smiles: Whether to also learn from geometries built from SMILES, if these are not such.
        from_scratch: Whether to do without `organic`. By default, an energy that it covers starts
            from it, if that lowers the held-out error.
        start: The file of another potential, to take the place of `organic`.

    Returns:
        The model. It predicts energies in kcal/mol, and `mae` is its held-out error.

    Raises:
        MolscatterError: For a bad molecule or label, which it names.

    Warns:
        WrongLabelWarning: For labels that the others contradict. They are left out.
    """
    given: list[Any] = [molecules] if is_single(molecules) else list(molecules)
    checked = as_molecules(given)
    graphs = np.array(graph_keys(checked), np.int64)
    groups = groups_of(graphs, "a label")
    if values is None:
        name = target or ATOMIZATION_ENERGY
        if forces is not None:
            raise MolscatterError("forces go with values; otherwise the atoms bring their own")
        quantity, labels, known_forces = _own_labels(given, checked, name)
    else:
        name = target or "energy"
        labels = _checked_values(values, checked)
        quantity = _given_labels(checked, labels, name)
        known_forces = _checked_forces(forces, checked)
        if quantity.is_energy and not unit:
            _refuse_ase_units(checked, labels, known_forces)
    wanted = _target(name, quantity, unit, extensive, checked, labels)
    if known_forces and not wanted.may_be_energy:
        raise MolscatterError(f"forces need the molecule's energy, and {name} has the other sign")
    if known_forces and not wanted.is_energy:
        raise MolscatterError(f'forces need an energy; pass unit="{ENERGY_UNIT}" if {name} is one')

    descriptor = descriptor_for(preset, "torch", checked)
    if descriptor.density_source:
        raise MolscatterError(f"the preset {preset!r} needs a store's densities; use `train`")
    checked = as_molecules(checked, descriptor.check)
    base = _base(delta, wanted, checked) if delta else None
    if base and not base.has_forces:
        known_forces = None
    is_dipole = not base and wanted.is_dipole(labels)
    chosen = choose_model(model, descriptor, checked, known_forces, is_dipole=is_dipole)
    if base:
        checked, known_forces = _with_base(base, checked, known_forces)

    blueprint = Blueprint(
        target=wanted, preset=preset, descriptor=descriptor, base=base, **chosen._asdict()
    )
    rows = rows_to_learn(
        sizes=[len(molecule.numbers) for molecule in checked],
        charges=[molecule.charge for molecule in checked],
        is_energy=wanted.is_energy,
    )
    data = TrainingSet(
        molecules=checked, values=labels, graphs=graphs, groups=groups, forces=known_forces
    ).take(rows)
    data = replace(data, groups=groups_of(data.graphs, "a label"))
    first = find_start(blueprint, data, path=start, from_scratch=from_scratch)
    choice, used = fit_with_rival(blueprint, data, first)
    for place, value, expected in choice.fitted.wrong_labels:
        row = rows[used[place]]
        message = (
            f"molecule {row + 1}, {checked[row].title}, was left out: its {name} is {value:.6g}, "
            f"and the other labels suggest {expected:.6g}"
        )
        warnings.warn(message, WrongLabelWarning, stacklevel=2)
    return with_smiles_path(choice, model=model) if smiles else choice.fitted.model


_ENERGIES = ("energy", "total_energy", ATOMIZATION_ENERGY)


def _own_labels(
    given: Sequence[Any], molecules: Sequence[Molecule], name: str
) -> tuple[Quantity, Floats, Forces | None]:
    """The property as the molecules bring it, and the forces that are its gradient."""
    tally = Tally()
    for number, (item, molecule) in enumerate(zip(given, molecules, strict=True), start=1):
        with numbered(number):
            if name not in molecule.properties:
                raise unknown("property", name, molecule.properties or ["(none: pass values)"])
            quantity = quantities_of(item)[name] if isinstance(item, Atoms) else _plain(name)
            tally.add(
                replace(molecule, properties={name: molecule.properties[name]}), {name: quantity}
            )
    tally.finish()
    quantity = tally.quantities[name]
    values = np.array([molecule.properties[name] for molecule in molecules])
    forces = [molecule.forces.get(quantity.forces) for molecule in molecules]
    return quantity, values, _checked_forces(forces, molecules)


def _given_labels(molecules: Sequence[Molecule], values: Floats, name: str) -> Quantity:
    """What values of that name are. An atomization energy must have the size of one."""
    tally = Tally()
    for number, (molecule, value) in enumerate(zip(molecules, values, strict=True), start=1):
        with numbered(number):
            tally.add(replace(molecule, properties={name: value}), {name: _plain(name)})
    tally.finish()
    return tally.quantities[name]


def _refuse_ase_units(molecules: Sequence[Molecule], values: Floats, forces: Forces | None) -> None:
    """`get_potential_energy()` and `get_forces()` are in eV, and would be taken for kcal/mol."""

    def is_in_ev(given: Any, own: Any) -> bool:
        if given is None or own is None or not np.any(given):
            return False
        return np.allclose(given * KCAL_PER_EV, own, rtol=1e-6, atol=0)

    energies = [molecule.properties.get("energy") for molecule in molecules]
    own_forces = [molecule.forces.get(FORCES) for molecule in molecules]
    for what, given, own in (("values", values, energies), ("forces", forces or [], own_forces)):
        if any(map(is_in_ev, given, own)):
            raise MolscatterError(
                f"the {what} are the atoms' own, which ASE has in eV; pass "
                f'target="energy" in their place, or unit="{ENERGY_UNIT}" if they are in that'
            )


def _plain(name: str) -> Quantity:
    """What a number is that no file's convention covers."""
    return Quantity(ENERGY_UNIT, is_energy=True, forces=FORCES) if name in _ENERGIES else Quantity()


def _checked_values(values: ArrayLike, molecules: Sequence[Molecule]) -> Floats:
    try:
        labels = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise MolscatterError(f"the values are not all numbers: {error}") from None
    if labels.shape not in ((len(molecules),), (len(molecules), 1)):
        raise MolscatterError(f"{len(molecules)} molecules have values of shape {labels.shape}")
    if not np.isfinite(labels).all():
        row = int(np.argmin(np.isfinite(labels)))
        raise MolscatterError(f"molecule {row + 1}: its value is {labels.flat[row]}")
    return labels.ravel()


def _checked_forces(
    forces: Sequence[ArrayLike | None] | None, molecules: Sequence[Molecule]
) -> Forces | None:
    if forces is None:
        return None
    try:
        arrays = [None if own is None else np.asarray(own, float) for own in forces]
    except (TypeError, ValueError) as error:
        raise MolscatterError(f"the forces are not all arrays of numbers: {error}") from None
    if len(arrays) != len(molecules):
        raise MolscatterError(f"{len(molecules)} molecules have {len(arrays)} arrays of forces")
    for number, (own, molecule) in enumerate(zip(arrays, molecules, strict=True), start=1):
        shape = molecule.positions.shape
        if own is not None and (own.shape != shape or not np.isfinite(own).all()):
            raise MolscatterError(f"molecule {number}: its forces are not {shape} finite numbers")
    return arrays if any(own is not None for own in arrays) else None


def _target(
    name: str,
    quantity: Quantity,
    unit: str | None,
    extensive: bool | None,
    molecules: Sequence[Molecule],
    values: Floats,
) -> Target:
    unit = unit and (spelled(unit) or unit)
    if unit and quantity.unit and unit != quantity.unit:
        raise MolscatterError(
            f"{name} is taken in {quantity.unit}, not {unit}; convert it, or name another target"
        )
    unit = unit or quantity.unit
    if extensive is None:
        extensive = quantity.is_energy or is_extensive(
            name, molecules, values, otherwise=unit == ENERGY_UNIT
        )
    may_be_energy = quantity.is_energy or not quantity.unit
    return Target(name=name, unit=unit, extensive=bool(extensive), may_be_energy=may_be_energy)


def _base(delta: str, target: Target, molecules: Sequence[Molecule]) -> Base:
    if not is_method_name(delta):
        if delta == target.name:
            raise MolscatterError(f"{delta} is the target itself; delta names a cheaper value")
        return ImportedBase(name=delta, unit=target.unit)
    method = find_method(delta)
    column = base_column(method, target.name, is_energy=target.is_energy)
    unit = method.quantities[column].unit
    if unit and target.unit and unit != target.unit:
        raise MolscatterError(f"{column}@{method} is in {unit}, and {target.name} in {target.unit}")
    free_atoms = compute_free_atoms(method, elements_of(molecules))
    return MethodBase(f"{column}@{method}", column=column, method=method, free_atoms=free_atoms)


def _with_base(
    base: Base, molecules: Sequence[Molecule], forces: Forces | None
) -> tuple[list[Molecule], Forces | None]:
    """The molecules with their base values, and the forces less the base's."""
    attached = []
    for number, result in enumerate(base.attach(molecules, forces=bool(forces)), start=1):
        if isinstance(result, MolscatterError):
            raise MolscatterError(f"molecule {number}: {result}")
        attached.append(result)
    if forces:
        pairs = zip(forces, attached, strict=True)
        forces = [None if own is None else own - m.forces[base.name] for own, m in pairs]
    return [replace(molecule, forces={}) for molecule in attached], forces
