"""Relaxing molecules with a model, and all that qualifies the result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import chemical_symbols

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.file import load_model
from molscatter.models.inputs import MoleculeLike, as_molecules, is_single, numbered
from molscatter.models.minima import lowest_conformers
from molscatter.models.minima.surface import BATCH_ATOMS
from molscatter.models.minima.true_minima import End, true_minima
from molscatter.models.model import Answer, Model
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.bonds import changed_bonds
from molscatter.molecules.geometry import check_geometry, count_atoms
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV

RELAXED = "relaxed by a model"
"""The geometry origin of a model's minimum."""
NAMED_BONDS = 4


@dataclass(frozen=True)
class Minimum:
    """A relaxed molecule.

    Attributes:
        molecule: Without the values that belonged to its old geometry.
        answer: The model's, at the new one.
        fault: Why it is no minimum; empty if it is one.
        reaction: Which bonds formed or broke on the way; empty if none did.
    """

    molecule: Molecule
    answer: Answer
    fault: str
    reaction: str

    @property
    def notes(self) -> list[str]:
        """What its user should know."""
        return [note for note in (self.fault, self.reaction, self.answer.doubt) if note]

    @property
    def flags(self) -> dict[str, bool]:
        """Which of the notes it has."""
        return {
            "converged": not self.fault,
            "bonds_changed": bool(self.reaction),
            "unfamiliar": bool(self.answer.doubt),
        }


def relax(
    model: str | Path | Model, molecules: MoleculeLike | Iterable[MoleculeLike]
) -> Atoms | list[Atoms]:
    """Relax molecules to minima of a model's energy, many at a time.

    Given coordinates go to the nearest minimum, and SMILES to the lowest of several conformers.

    Args:
        model: `"organic"`, a model with forces, or the path of its file.
        molecules: `ase.Atoms` in Å, SMILES or RDKit molecules: one, or any number of them.

    Returns:
        New `ase.Atoms`, in a list unless one molecule was given outside a list.
        `get_potential_energy()` is in eV. `info` has `half_width`, of its 90% interval in
        kcal/mol; the flags `converged`, `bonds_changed` and `unfamiliar`; and a `note` on them.

    Raises:
        MolscatterError: For a model without forces, or a molecule that it refuses.
    """
    loaded = model_with_forces(model)
    given = as_molecules(molecules, lambda molecule: check_relaxable(loaded, molecule))
    relaxed: list[Atoms] = []
    for batch in batches_by_atoms(given, BATCH_ATOMS, count_atoms):
        for minimum in minima(loaded, batch):
            with numbered(len(relaxed) + 1):
                if isinstance(minimum, MolscatterError):
                    raise minimum
            atoms = minimum.molecule.to_atoms()
            atoms.info |= minimum.flags
            atoms.info |= {
                "half_width": minimum.answer.half_width,
                "note": "; ".join(minimum.notes),
            }
            atoms.calc = SinglePointCalculator(atoms, energy=minimum.answer.value / KCAL_PER_EV)
            relaxed.append(atoms)
    return relaxed[0] if is_single(molecules) else relaxed


def model_with_forces(model: str | Path | Model) -> Model:
    """The model, opened if it is a name or a path. One that cannot relax is refused."""
    loaded = load_model(model) if isinstance(model, str | Path) else model
    cause = loaded.lack_of_forces() if isinstance(loaded, Model) else "it predicts densities"
    if cause:
        name = "the model" if loaded is model else model
        raise MolscatterError(f"{name} gives no forces: {cause}")
    return loaded


def check_relaxable(model: Model, molecule: Molecule) -> None:
    """`Model.check`, by the part of the model that has the surface, also for a built geometry."""
    model.check(replace(molecule, geometry=RELAXED))


def minima(model: Model, molecules: Sequence[Molecule]) -> list[Minimum | MolscatterError]:
    """For a batch that passed `check_relaxable`. A failure costs only its own molecule."""

    def surface(batch: Sequence[Molecule]) -> tuple[Floats, list[Floats]]:
        return model.surface([_relabelled(molecule) for molecule in batch])

    ends = true_minima(surface, lowest_conformers(surface, molecules))
    ends = [_if_sound(end) if isinstance(end, End) else end for end in ends]
    found = [_relabelled(end.point.molecule) for end in ends if isinstance(end, End)]
    answers = iter(model.answers(found))
    return [
        _minimum(start, end, next(answers)) if isinstance(end, End) else end
        for start, end in zip(molecules, ends, strict=True)
    ]


def _relabelled(molecule: Molecule) -> Molecule:
    return replace(molecule, geometry=RELAXED, properties={}, forces={}, density=None)


def _if_sound(end: End) -> End | MolscatterError:
    try:
        check_geometry(end.point.molecule)
    except MolscatterError:
        return MolscatterError("its atoms collapsed, as the model has a hole there")
    return end


def _minimum(
    start: Molecule, end: End, answer: Answer | MolscatterError
) -> Minimum | MolscatterError:
    if isinstance(answer, MolscatterError):
        return answer
    molecule = _relabelled(end.point.molecule)
    pairs = changed_bonds(start, molecule)
    if not pairs:
        return Minimum(molecule, answer, end.fault, "")
    named = [
        "-".join(f"{chemical_symbols[start.numbers[atom]]}{atom + 1}" for atom in pair)
        for pair in pairs[:NAMED_BONDS]
    ]
    reaction = f"bonds formed or broke: {', '.join(named)}{', ...' * (len(pairs) > NAMED_BONDS)}"
    return Minimum(replace(molecule, smiles=""), answer, end.fault, reaction)
