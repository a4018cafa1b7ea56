"""A trained model: everything between a molecule and a prediction."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError, UnfamiliarWarning
from molscatter.features.descriptor import symbols
from molscatter.models import archive
from molscatter.models.arrays import Floats, State
from molscatter.models.bases import Base, ModelBase
from molscatter.models.composition import Composition
from molscatter.models.densities.sources import DensitySource
from molscatter.models.geometries import Geometries
from molscatter.models.inputs import MoleculeLike, as_molecules, is_single
from molscatter.models.kind import Function
from molscatter.models.predictor import Predictor
from molscatter.models.target import Target
from molscatter.models.uncertainty import Uncertainty
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.geometry import count_atoms
from molscatter.molecules.molecule import Molecule, is_built

INVARIANTS_AT_ONCE = 50_000  # atoms, whose invariants take 60 MB


class Prediction(NamedTuple):
    """What `Model.assess` returns: arrays of shape (molecules,), or numbers for one molecule.

    Attributes:
        value: In the target's unit.
        half_width: Half the width of the 90% interval, in the same unit.
        novelty: Above 1, an atom's surroundings or the geometry as a whole are unlike the
            training set's.
        unfamiliar: Whether the molecule is outside the model's domain, by its novelty or for
            another reason. The interval is then only a hint.
    """

    value: Floats
    half_width: Floats
    novelty: Floats
    unfamiliar: NDArray[np.bool_]


@dataclass(frozen=True)
class Answer:
    """One molecule's prediction, with all that qualifies it.

    Attributes:
        value: In the target's unit.
        half_width: Half the width of the 90% interval.
        novelty: The molecule's.
        atom_novelty: (atoms,).
        doubt: Why it is outside the model's domain; empty if it is inside.
        forces: (atoms, 3), kcal/mol/Å, where they were asked for.
        forceless_part: The part of `value` that the forces leave out.
    """

    value: float
    half_width: float
    novelty: float
    atom_novelty: Floats
    doubt: str = ""
    forces: Floats | None = None
    forceless_part: float = 0.0


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Model:
    """A fitted model, from `fit` or `load_model`.

    Attributes:
        target: What it predicts: `target.name` and `target.unit`.
        mae: Its mean absolute error on the training molecules that its regressor held out, in
            the target's unit, if that is known.
        from_smiles: The model that answers for geometries built from SMILES, where the training
            geometries were of another kind. It has its own `mae` and intervals.
    """

    target: Target
    preset: str
    predictor: Predictor
    composition: Composition
    geometries: Geometries
    uncertainty: Uncertainty
    base: Base | None = None
    densities: DensitySource | None = None
    mae: float | None = None
    from_smiles: "Model | None" = None

    def __repr__(self) -> str:
        unit = f" in {self.target.unit}" if self.target.unit else ""
        base = f", correcting {self.base.name}" if self.base else ""
        error = "" if self.mae is None else f"; held-out MAE {self.mae:.3g}"
        return (
            f"<Model of {self.target.name}{unit}: {self.predictor.model} on {self.preset}{base}; "
            f"{', '.join(symbols(self.composition.elements))}{error}>"
        )

    def predict(self, molecules: MoleculeLike | Iterable[MoleculeLike]) -> Floats:
        """Predict the target.

        Args:
            molecules: `ase.Atoms` in Å, SMILES or RDKit molecules: one, or any number of them.

        Returns:
            (molecules,), in the target's unit. For one molecule outside a list, a number.

        Raises:
            MolscatterError: For a bad geometry, or an element, charge or spin that the model
                never saw.

        Warns:
            UnfamiliarWarning: If a molecule is outside the model's domain.
        """
        answers = self._answers_or_raise(molecules)
        doubted = [place for place, answer in enumerate(answers) if answer.doubt]
        if doubted:
            others = f" (and {len(doubted) - 1} more: see `assess`)" if len(doubted) > 1 else ""
            message = f"molecule {doubted[0] + 1}: {answers[doubted[0]].doubt}{others}"
            warnings.warn(message, UnfamiliarWarning, stacklevel=2)
        values = np.array([answer.value for answer in answers])
        return values[0] if is_single(molecules) else values

    def assess(self, molecules: MoleculeLike | Iterable[MoleculeLike]) -> Prediction:
        """Like `predict`, with each value's interval and a flag in place of the warning."""
        answers = self._answers_or_raise(molecules)
        which: Any = 0 if is_single(molecules) else slice(None)
        return Prediction(
            value=np.array([answer.value for answer in answers])[which],
            half_width=np.array([answer.half_width for answer in answers])[which],
            novelty=np.array([answer.novelty for answer in answers])[which],
            unfamiliar=np.array([bool(answer.doubt) for answer in answers], bool)[which],
        )

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the model as one file, which `load_model` opens.

        Args:
            path: Where. An earlier model there is replaced.
            force: Whether to replace any other file too.
        """
        archive.write_archive(Path(path).expanduser(), self.header(), self.arrays(), force=force)

    @property
    def has_forces(self) -> bool:
        """Whether `Calculator` can give forces with it."""
        return not self.lack_of_forces()

    def lack_of_forces(self) -> str:
        """Why it gives no forces, or ""."""
        if not self.target.is_energy:
            return f"{self.target.name} is not known to be a molecule's energy"
        if not self.predictor.descriptor.has_gradient:
            return f"the preset {self.preset!r} has no gradient"
        if self.base:
            return "" if self.base.has_forces else f"its base, {self.base.name}, has none"
        if not self.geometries.show_slopes:
            return (
                "it was trained on minima alone, without forces; train it on forces or displaced "
                "geometries, or with --delta gfn2-xtb"
            )
        return ""

    def check(self, molecule: Molecule) -> None:
        """Refuse an element, a charge or a spin that the model never saw, or an unfit shape."""
        if self.target.is_zero_for(molecule):
            return
        model = self.model_for(molecule)
        model.composition.check(molecule)
        if model.densities:
            model.densities.check(molecule)
        else:
            model.predictor.descriptor.check(molecule)

    def model_for(self, molecule: Molecule) -> "Model":
        """This model, or `from_smiles`, which may have seen fewer elements and charges."""
        second = self.from_smiles
        if second and is_built(molecule.geometry) and second.composition.covers(molecule):
            return second
        return self

    def answers(self, molecules: Sequence[Molecule]) -> list[Answer | MolscatterError]:
        """For molecules that passed `check`. A calculation that fails costs only its own answer."""
        results: dict[int, Answer | MolscatterError] = {}
        places_by_model: dict[Model, list[int]] = {}
        for place, molecule in enumerate(molecules):
            if self.target.is_zero_for(molecule):
                results[place] = _FREE_ATOM
            else:
                places_by_model.setdefault(self.model_for(molecule), []).append(place)
        for model, places in places_by_model.items():
            own = model._own_answers([molecules[place] for place in places])
            results.update(zip(places, own, strict=True))
        return [results[place] for place in range(len(molecules))]

    def answer_with_forces(self, molecule: Molecule) -> Answer:
        """For a molecule that passed `check`, by a model that `has_forces`."""
        if self.target.is_zero_for(molecule):
            return _FREE_ATOM
        attached, learned, (forces,) = self._with_forces([molecule])
        whole = learned
        if not self.geometries.show_slopes:
            whole = self.predictor.function.of_molecules(attached)
        (answer,) = self._qualified(whole, attached)
        return replace(answer, forces=forces, forceless_part=(whole - learned).item())

    def surface(self, molecules: Sequence[Molecule]) -> tuple[Floats, list[Floats]]:
        """Energies and forces in batches, with no intervals, by a model that `has_forces`.

        Args:
            molecules: They must have passed `check`.

        Returns:
            (molecules,) in kcal/mol, and for each (atoms, 3) in kcal/mol/Å. A Δ-model of minima
            leaves out its correction, which has no forces.
        """
        energies = np.zeros(len(molecules))
        forces = [np.zeros((1, 3)) for _ in molecules]
        rows = [row for row, each in enumerate(molecules) if not self.target.is_zero_for(each)]
        if rows:
            attached, learned, found = self._with_forces([molecules[row] for row in rows])
            energies[rows] = self.values(learned, attached)
            for row, own in zip(rows, found, strict=True):
                forces[row] = own
        return energies, forces

    def _with_forces(
        self, molecules: Sequence[Molecule]
    ) -> tuple[Sequence[Molecule], Floats, list[Floats]]:
        """The molecules with base values, the learned part that has forces, and all forces."""
        learned = np.zeros(len(molecules))
        forces = [np.zeros_like(molecule.positions) for molecule in molecules]
        if self.geometries.show_slopes:  # a gradient that was learned from minima is arbitrary
            learned, forces = self.predictor.function.with_forces(molecules)
        if not self.base:
            return molecules, learned, forces
        attached = []
        for own, molecule in zip(forces, self.base.attach(molecules, forces=True), strict=True):
            if isinstance(molecule, MolscatterError):
                raise molecule
            own += molecule.forces[self.base.name]
            attached.append(molecule)
        if isinstance(self.base, ModelBase) and self.base.share != 1:
            learned = self.base.unweighted_part(attached)  # the forces are the whole base's
        return attached, learned, forces

    @property
    def charge_source(self) -> Function | None:
        """What gives its partial charges: its own potential, its base's, or nothing."""
        predictor = self.base.predictor if isinstance(self.base, ModelBase) else self.predictor
        return predictor.function if predictor.function.has_charges else None

    def values(self, learned: Floats, molecules: Sequence[Molecule]) -> Floats:
        """Predictions, from the predictor's part. The molecules carry their base values."""
        baseline = self.composition.columns(molecules) @ self.predictor.baseline_weights
        return (learned + baseline) / self.target.scales(molecules) + base_values(
            self.base, molecules
        )

    def header(self) -> dict[str, Any]:
        """All of a model file but its arrays. `file.py` reads it."""
        return {
            "target": vars(self.target),
            "preset": self.preset,
            "features": self.predictor.descriptor.describe(),
            **self.predictor.header(),
            **self.uncertainty.header(),
            "composition": vars(self.composition),
            "geometries": vars(self.geometries),
            "mae": self.mae,
            "base": self.base and self.base.header(),
            "densities": self.densities
            and {"kind": self.densities.kind, **self.densities.header()},
            "from_smiles": self.from_smiles and self.from_smiles.header(),
        }

    def arrays(self) -> State:
        """The arrays of a model file."""
        arrays = archive.prefixed("regressor.", self.predictor.arrays())
        arrays |= self.uncertainty.arrays()
        if self.base:
            arrays |= archive.prefixed("base.", self.base.arrays())
        if self.densities:
            arrays |= archive.prefixed("operator.", self.densities.arrays())
        if self.from_smiles:
            arrays |= archive.prefixed("from_smiles.", self.from_smiles.arrays())
        return arrays

    def _answers_or_raise(self, given: MoleculeLike | Iterable[MoleculeLike]) -> list[Answer]:
        answers = []
        for number, answer in enumerate(self.answers(as_molecules(given, self.check)), start=1):
            if isinstance(answer, MolscatterError):
                raise MolscatterError(f"molecule {number}: {answer}")
            answers.append(answer)
        return answers

    def _own_answers(self, molecules: Sequence[Molecule]) -> list[Answer | MolscatterError]:
        molecules, function = self._relaxed(molecules), self.predictor.function
        if function.reads_invariants and isinstance(self.base, ModelBase):
            answers: list[Answer | MolscatterError] = []
            # Its base is its start, so one pass of that network serves both.
            for batch in batches_by_atoms(molecules, INVARIANTS_AT_ONCE, count_atoms):
                attached, invariants = self.base.attach_with_invariants(batch)
                answers += self._qualified(function.of_invariants(attached, invariants), attached)
            return answers
        prepared: Sequence[Molecule | MolscatterError] = molecules
        if self.base:
            prepared = _past_errors(self.base.attach, prepared)
        if self.densities:
            prepared = _past_errors(self.densities.attach, prepared)
        return _past_errors(self._answer_prepared, prepared)

    def _relaxed(self, molecules: Sequence[Molecule]) -> Sequence[Molecule]:
        wanted = list(map(self.geometries.needs_relaxing, molecules))
        if not any(wanted):
            return molecules
        from molscatter.models.minima.conformers import lowest_conformers  # it imports RDKit

        found = iter(lowest_conformers(self.surface, list(compress(molecules, wanted))))
        return [next(found) if w else given for given, w in zip(molecules, wanted, strict=True)]

    def _answer_prepared(self, molecules: Sequence[Molecule]) -> list[Answer]:
        return self._qualified(self.predictor.function.of_molecules(molecules), molecules)

    def _qualified(self, learned: Floats, molecules: Sequence[Molecule]) -> list[Answer]:
        values = self.values(learned, molecules)
        found = self.uncertainty.assess(molecules)
        return [
            Answer(
                value=float(values[row]),
                half_width=float(found.half_width[row]),
                novelty=float(found.novelty[row]),
                atom_novelty=found.atom_novelty[row],
                doubt=self._doubt(molecule, found.novelty[row], found.atom_novelty[row]),
            )
            for row, molecule in enumerate(molecules)
        ]

    def _doubt(self, molecule: Molecule, novelty: float, atom_novelty: Floats) -> str:
        reason = self.composition.doubt(molecule) or self.geometries.doubt(molecule)
        if not reason and self.base:
            columns = self.composition.columns([molecule]) / self.target.scales([molecule])
            reason = self.base.doubt(columns[0], molecule.properties[self.base.name])
        if not reason and atom_novelty.max() <= 1 < novelty:
            reason = "its geometry seems to come from another method than the training set's"
        elif not reason and not novelty <= 1:
            reason = "it is unlike the training set"
            if np.ptp(atom_novelty) > 0:
                atom = int(atom_novelty.argmax())
                reason += f", most of all at atom {atom + 1} ({symbols(molecule.numbers)[atom]})"
        return f"{reason}, so its error may exceed the interval" if reason else ""


_FREE_ATOM = Answer(
    value=0.0, half_width=0.0, novelty=0.0, atom_novelty=np.zeros(1), forces=np.zeros((1, 3))
)


def base_values(base: Base | None, molecules: Sequence[Molecule]) -> Floats:
    """(molecules,): the base's share of the values attached to them, or zeros without a base."""
    if base is None:
        return np.zeros(len(molecules))
    return base.share * np.array([molecule.properties[base.name] for molecule in molecules])


def _past_errors[T](
    step: Callable[[list[Molecule]], Sequence[T]], items: Sequence[Molecule | MolscatterError]
) -> list[T | MolscatterError]:
    """The step's result for each molecule. An earlier step's error keeps its place."""
    molecules = [item for item in items if isinstance(item, Molecule)]
    results = iter(step(molecules) if molecules else ())
    return [next(results) if isinstance(item, Molecule) else item for item in items]
