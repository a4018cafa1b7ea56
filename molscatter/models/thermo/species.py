"""A molecule at its minimum, with its vibrations: all that thermochemistry needs of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.model import Model
from molscatter.models.relaxing import Minimum, check_relaxable, minima
from molscatter.models.thermo.ideal_gas import STANDARD, Conditions, Thermal, thermal
from molscatter.models.thermo.vibrations import wavenumbers
from molscatter.molecules.molecule import Molecule, is_built

MAX_ATOMS = 500  # its vibrations then take minutes, and their cost grows as the square
NEARLY_FREE = 100.0  # cm⁻¹; an imaginary mode below this is a free rotor's
STIFFEST = 6000.0  # cm⁻¹; H2 has 4400


@dataclass(frozen=True)
class Species:
    """A minimum, and its vibrations in cm⁻¹."""

    minimum: Minimum
    wavenumbers: Floats

    def thermal(self, conditions: Conditions = STANDARD) -> Thermal:
        """With the enthalpy counted from the model's zero of energy."""
        found = thermal(self.minimum.molecule, self.wavenumbers, conditions)
        return found._replace(enthalpy=found.enthalpy + self.minimum.answer.value)


def check_species(model: Model, molecule: Molecule) -> None:
    """Refuse what the model cannot relax, or what is too large."""
    check_relaxable(model, molecule)
    if len(molecule.numbers) > MAX_ATOMS:
        raise MolscatterError(
            f"it has {len(molecule.numbers)} atoms, and vibrations are found for up to {MAX_ATOMS}"
        )


def species_of(model: Model, molecules: Sequence[Molecule]) -> list[Species | MolscatterError]:
    """For a batch that passed `check_species`. A failure costs only its own molecule."""
    relaxed = list(map(_if_as_drawn, molecules, minima(model, molecules)))
    sound = [found.molecule for found in relaxed if isinstance(found, Minimum)]
    modes = iter(wavenumbers(model.surface, sound))
    return [_species(own, next(modes)) if isinstance(own, Minimum) else own for own in relaxed]


def _if_as_drawn(start: Molecule, found: Minimum | MolscatterError) -> Minimum | MolscatterError:
    if isinstance(found, Minimum) and found.reaction and is_built(start.geometry):
        return MolscatterError(f"as a gas it has no minimum as it is drawn ({found.reaction})")
    return found


def _species(minimum: Minimum, modes: Floats | MolscatterError) -> Species | MolscatterError:
    if isinstance(modes, MolscatterError):
        return modes
    if modes.max(initial=0) > STIFFEST:
        return MolscatterError("it vibrates faster than any bond does, so the model is wrong here")
    if not minimum.fault and modes.min(initial=0) < -NEARLY_FREE:
        minimum = replace(minimum, fault="it has an imaginary frequency, so it may be no minimum")
    return Species(minimum, modes)
