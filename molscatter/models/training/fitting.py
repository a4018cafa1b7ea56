"""Choosing a kind of model for some molecules, and fitting its regressor to them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.features.readouts import require_atomwise
from molscatter.models.arrays import Floats, Forces
from molscatter.models.composition import lowest_state
from molscatter.models.predictor import Predictor
from molscatter.models.registry import MODELS
from molscatter.models.regressor import Regressor
from molscatter.molecules.geometry import Structure, count_atoms
from molscatter.molecules.state import ElectronicState

# Force components. The network had the better forces on every set tried, down to 10 frames of
# ethanol. Below that, the kernel at least takes no time.
KERNEL_FORCES = 250
FORCES_PER_LABEL = 3  # with fewer, most of what is known is in the labels
KERNEL_ATOMS = 220_000  # past this the kernel is slow to predict, and its file takes 50 MB
FEWEST_TWINS, TWINS_SHARE = 10, 0.05  # for the network to be the default; not tuned


class Suspect(NamedTuple):
    """A label that was judged wrong, and left out of the fit."""

    row: int
    expected: float
    """What the other labels predict for it."""


@dataclass(frozen=True)
class Fit:
    """What `fit_regressor` returns.

    Attributes:
        predictor: Fitted to every label but the suspects.
        residuals: (molecules,): prediction minus label, of a fit that had not seen the molecule's
            group, or an estimate of that. NaN for the suspects, and where there is none.
        suspects: The labels judged wrong.
        used_forces: Whether any forces were learned from.
        force_mae: Of held-out force components, if the regressor measured it.
    """

    predictor: Predictor
    residuals: Floats
    suspects: tuple[Suspect, ...]
    used_forces: bool
    force_mae: float | None


def fit_regressor(
    model: str,
    descriptor: Descriptor,
    structures: Sequence[Structure],
    values: Floats,
    *,
    groups: NDArray[Any],
    baseline: Floats,
    forces: Forces | None = None,
    features: NDArray[np.floating] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit one kind of model, with the settings that suit the descriptor.

    Args:
        model: A name in `MODELS`.
        descriptor: Already set to the elements of the data.
        structures: The molecules, checked.
        values: (molecules,), the labels.
        groups: (molecules,). Those that share a value are held out together.
        baseline: (molecules, columns), such as the count of each element. It is not penalised.
        forces: For each molecule, minus the gradient of its label, (atoms, 3) per Å, or None.
        features: (molecules, features), if they are at hand. A kind that takes features computes
            them otherwise.
        settings: Parameters for the regressors that have them.
    """
    atoms = sum(map(count_atoms, structures))
    check_model(model, descriptor, len(structures), atoms)
    kind, regressor = MODELS[model], new_regressor(model, descriptor, settings)
    inputs: Any = structures
    if kind.takes_features:
        inputs = compute_features(descriptor, structures) if features is None else features
    given = None
    if forces and _components(forces) and kind.takes_forces and descriptor.has_gradient:
        given = regressor.encode_forces(descriptor, structures, forces)
    regressor.fit(inputs, values, groups=groups, baseline=baseline, forces=given)
    if not kind.takes_features:  # those of a start take the descriptor's place
        descriptor = regressor.readouts_
    suspects = zip(regressor.suspects_.tolist(), regressor.expected_.tolist(), strict=True)
    return Fit(
        predictor=Predictor(model, regressor.parameters(), regressor.state(), descriptor),
        residuals=regressor.residuals_,
        suspects=tuple(Suspect(row, expected) for row, expected in suspects),
        used_forces=given is not None,
        force_mae=regressor.force_mae_,
    )


class Chosen(NamedTuple):
    """The fields of a `Blueprint` that name its regressor."""

    model: str
    has_rival: bool = False
    may_transfer: bool = False


def choose_model(
    name: str | None,
    descriptor: Descriptor,
    structures: Sequence[Structure],
    forces: Forces | None,
    *,
    is_dipole: bool,
) -> Chosen:
    """The model that the user named, or else the default. It has passed `check_model`."""
    if name:
        chosen = Chosen(name)
    else:
        chosen = default_model(descriptor, structures, forces, is_dipole=is_dipole)
    check_model(chosen.model, descriptor, len(structures), sum(map(count_atoms, structures)))
    return chosen


def default_model(
    descriptor: Descriptor,
    structures: Sequence[Structure],
    forces: Forces | None = None,
    *,
    is_dipole: bool = False,
) -> Chosen:
    """The kind of model that suits the data."""
    if descriptor.default_model:
        return Chosen(descriptor.default_model)
    enough_forces = max(KERNEL_FORCES, FORCES_PER_LABEL * len(structures))
    if _components(forces or []) > enough_forces or is_dipole or _states_matter(structures):
        return Chosen("neural")
    atoms = sum(map(count_atoms, structures))
    if atoms <= KERNEL_ATOMS and MODELS["kernel"].holds(len(structures), atoms):
        return Chosen("kernel", may_transfer=True)
    return Chosen("neural", has_rival=True, may_transfer=True)


def _states_matter(structures: Sequence[Structure]) -> bool:
    """Whether many molecules share a formula with one of another charge or spin.

    The kernel sees nuclei alone, so it would give all of them one ionization energy.
    """
    states: dict[bytes, Counter[ElectronicState]] = defaultdict(Counter)
    for structure in structures:
        states[np.bincount(structure.numbers).tobytes()][lowest_state(structure)] += 1
    others = sum(own.total() - max(own.values()) for own in states.values())
    return others >= max(FEWEST_TWINS, TWINS_SHARE * len(structures))


def check_model(model: str, descriptor: Descriptor, count: int = 0, atoms: int = 0) -> None:
    """Refuse an unknown model, one that cannot use the descriptor, and data past its limits.

    Args:
        model: The name that the user gave.
        descriptor: The features.
        count: The number of training molecules, where it is known yet.
        atoms: The number of atoms in all of them.
    """
    kind = MODELS.find(model)
    if not kind.takes_features:
        require_atomwise(descriptor, model)
    if not kind.holds(count, atoms):
        raise MolscatterError(
            f"the model {model!r} takes at most {kind.limits}, and the data have {count} "
            f"molecules and {atoms} atoms; use --preset readout --model neural"
        )


def model_settings(model: str, descriptor: Descriptor) -> dict[str, Any]:
    """All that decides a fit besides the data and the descriptor, for the key of a run."""
    regressor = new_regressor(model, descriptor)
    return regressor.parameters() | {"algorithm_version": regressor.algorithm_version}


def new_regressor(
    model: str, descriptor: Descriptor, settings: Mapping[str, Any] | None = None
) -> Regressor:
    """An unfitted estimator, with the settings that suit the descriptor."""
    check_model(model, descriptor)
    regressor = MODELS[model].regressor_class()()
    settings = {**descriptor.regressor_settings(model), "readouts": descriptor, **(settings or {})}
    own = regressor.get_params()
    return regressor.set_params(**{name: settings[name] for name in settings.keys() & own.keys()})


def _components(forces: Forces) -> int:
    return sum(own.size for own in forces if own is not None)
