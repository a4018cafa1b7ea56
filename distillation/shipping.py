"""The trained student as a model file, with its domain and its intervals."""

from collections.abc import Sequence

import numpy as np

from distillation.course import ARCHITECTURE, CHARGES, READOUTS, Course
from molscatter.features.presets import DEFAULT_PRESET
from molscatter.models.atomwise.weights import state_of_module
from molscatter.models.composition import Composition
from molscatter.models.geometries import Geometries
from molscatter.models.model import Model
from molscatter.models.potential.evaluation import evaluate
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import padded_to
from molscatter.models.predictor import Predictor
from molscatter.models.target import Target
from molscatter.models.uncertainty import Uncertainty
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, ENERGY_UNIT
from molscatter.molecules.state import ElectronicState

# The teacher's own error, which the student's errors hold none of: a standard deviation in kcal/mol
# for each √atom. It is an estimate, from AIMNet2's 0.75 on differences of two small isomers.
TEACHERS_ERROR = 0.15
DOMAIN_FRAMES = 30_000


def finished_model(course: Course) -> Model:
    """Some training frames stand for the domain, and held-out ones set the intervals."""
    frames = course.less_baseline(course.held_out())
    errors = evaluate(course.network, frames).values - frames.values
    unseen = (
        TEACHERS_ERROR * np.sqrt(frames.sizes) * np.random.default_rng(0).normal(size=len(frames))
    )
    known = Frames.joined([frames, course.first_frames(DOMAIN_FRAMES)])
    residuals = padded_to(errors + unseen, len(known), np.nan)
    course.network.from_shares.data[-1] = 0  # the weights of the spin, which no frame had
    learned = {"baseline_weights_": course.baseline(), "has_charges_": True}
    return Model(
        target=Target(name=ATOMIZATION_ENERGY, unit=ENERGY_UNIT, extensive=True),
        preset=DEFAULT_PRESET,
        predictor=Predictor(
            "neural", ARCHITECTURE, learned | state_of_module(course.network), READOUTS
        ),
        composition=Composition(
            elements=READOUTS.elements,
            states=tuple(ElectronicState(charge, 1) for charge in sorted([0, *CHARGES])),
        ),
        geometries=Geometries(origins=(), show_slopes=True, cover_built=True, relax_built=True),
        uncertainty=Uncertainty.fit(_molecules(known), groups=known.families, residuals=residuals),
        mae=float(np.abs(errors).mean()),
    )


def _molecules(frames: Frames) -> Sequence[Molecule]:
    parts = frames.by_frame(frames.numbers), frames.by_frame(frames.positions), frames.states[:, 0]
    return [
        Molecule(numbers, positions, charge=int(charge))
        for numbers, positions, charge in zip(*parts, strict=True)
    ]
