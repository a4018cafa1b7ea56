"""Choosing a kind of model for some molecules, and fitting its regressor to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.features.planar import Planar
from molscatter.features.readouts import Readouts
from molscatter.features.reference.coulomb_matrix import CoulombMatrix
from molscatter.features.reference.fourier import Fourier
from molscatter.features.reference.soap import Soap
from molscatter.models.arrays import Floats, Forces
from molscatter.models.finite_differences import MAX_DIFFERENCES
from molscatter.models.predictor import Predictor
from molscatter.models.registry import MODELS
from molscatter.models.regressor import Regressor
from molscatter.molecules.geometry import Structure

PLANAR_TERMS = 468  # as many as Hirn, Mallat and Poilvert take
KERNEL_ATOMS = 220_000  # past this the kernel predicts under 200 QM9 molecules a second, on 2 cores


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
            group. NaN for the suspects, and where a molecule was never held out.
        suspects: The labels judged wrong.
        used_forces: Whether any forces were learned from.
    """

    predictor: Predictor
    residuals: Floats
    suspects: tuple[Suspect, ...]
    used_forces: bool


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
    """
    atoms = sum(len(structure.numbers) for structure in structures)
    check_model(model, descriptor, len(structures), atoms)
    kind, regressor = MODELS[model], new_regressor(model, descriptor)
    inputs: Any = structures
    if kind.takes_features:
        inputs = compute_features(descriptor, structures) if features is None else features
    given = None
    if forces and _components(forces) and kind.takes_forces and descriptor.has_gradient:
        given = regressor.encode_forces(descriptor, structures, forces)
    regressor.fit(inputs, values, groups=groups, baseline=baseline, forces=given)
    suspects = zip(regressor.suspects_.tolist(), regressor.expected_.tolist(), strict=True)
    return Fit(
        predictor=Predictor(model, regressor.parameters(), regressor.state(), descriptor),
        residuals=regressor.residuals_,
        suspects=tuple(Suspect(row, expected) for row, expected in suspects),
        used_forces=given is not None,
    )


def default_model(
    descriptor: Descriptor, structures: Sequence[Structure], forces: Forces | None = None
) -> str:
    """The name of the kind of model that suits the data."""
    atoms = sum(len(structure.numbers) for structure in structures)
    return _default_model(descriptor, atoms, _components(forces or []))


def _default_model(descriptor: Descriptor, atoms: int, force_components: int) -> str:
    if isinstance(descriptor, CoulombMatrix):
        return "laplacian"
    if not isinstance(descriptor, Readouts):
        return "ridge"
    # The kernel takes only a sample of many forces, and the network takes them all.
    return "neural" if force_components > 2 * MAX_DIFFERENCES or atoms > KERNEL_ATOMS else "kernel"


def check_model(model: str, descriptor: Descriptor, count: int = 0, atoms: int = 0) -> None:
    """Refuse an unknown model, one that cannot use the descriptor, and data past its limits.

    Args:
        model: The name that the user gave.
        descriptor: The features.
        count: The number of training molecules, where it is known yet.
        atoms: The number of atoms in all of them.
    """
    kind = MODELS.find(model)
    if not kind.accepts(descriptor):
        raise MolscatterError(
            f"the model {model!r} works atom by atom; use it with --preset readout"
        )
    if not kind.holds(count, atoms):
        limits = {"molecules": kind.max_molecules, "atoms": kind.max_atoms}
        stated = " and ".join(f"{most} {what}" for what, most in limits.items() if most)
        raise MolscatterError(
            f"the model {model!r} takes at most {stated}, and the data have {count} molecules "
            f"and {atoms} atoms; use --preset readout --model neural"
        )


def model_settings(model: str, descriptor: Descriptor) -> dict[str, Any]:
    """All that decides a fit besides the data and the descriptor, for the key of a run."""
    regressor = new_regressor(model, descriptor)
    return regressor.parameters() | {"algorithm_version": regressor.algorithm_version}


def new_regressor(model: str, descriptor: Descriptor) -> Regressor:
    """An unfitted estimator, with the settings that suit the descriptor."""
    check_model(model, descriptor)
    regressor = MODELS[model].regressor_class()()
    settings = _suited(model, descriptor) | {"readouts": descriptor}
    own = regressor.get_params()
    return regressor.set_params(**{name: settings[name] for name in settings.keys() & own.keys()})


def _suited(name: str, descriptor: Descriptor) -> dict[str, Any]:
    """The parameters that differ with the features."""
    if isinstance(descriptor, Readouts | Soap):  # they come in the sizes that suit them
        return {"scaling": 0.0}
    if isinstance(descriptor, CoulombMatrix):
        return {"copies": descriptor.shuffles + 1}
    if isinstance(descriptor, Planar | Fourier) and name == "sparse":
        return {"max_terms": PLANAR_TERMS, "bags": 30, "share": 0.7, "damping": 1e-11}
    return {}


def _components(forces: Forces) -> int:
    return sum(own.size for own in forces if own is not None)
