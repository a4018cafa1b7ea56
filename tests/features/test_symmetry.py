"""One battery for every preset."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import molecule
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from molscatter import MolscatterError, Scattering
from molscatter.features.batch import Batch
from molscatter.features.presets import PRESETS, descriptor_from
from tests.samples import displaced

# Planar molecules and real densities have batteries of their own.
GENERAL = [n for n, p in PRESETS.items() if not (p.needs_flat_molecules or p.density_source)]
each_preset = pytest.mark.parametrize("preset", GENERAL)
each_local = pytest.mark.parametrize("preset", [n for n in GENERAL if PRESETS[n].reach < np.inf])
CPU = torch.device("cpu")


def assert_close(actual, expected, preset, rtol):
    # A read-out can cancel to zero, where only the size of its fellows gives a scale.
    floor = 1e-6 * np.abs(expected).max() if preset in ("readout", "soap", "fourier") else 0
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=floor)


@each_preset
@pytest.mark.parametrize("name", ["CH3CH2OH", "CH4", "C6H6", "NH3", "CO2", "H2", "S"])
@settings(max_examples=3)
@given(seed=st.integers(0, 1000))
def test_rotation_reflection_translation_and_order_change_nothing(preset, name, seed):
    # A Coulomb matrix is not defined where rows tie.
    atoms = displaced(name, 0) if "coulomb" in preset else molecule(name)
    random = np.random.default_rng(seed)
    moved = atoms[random.permutation(len(atoms))]
    turned = Rotation.random(rng=random).apply(moved.positions) * random.choice([-1, 1])
    moved.positions = turned + random.normal(0, 100, 3)
    assert_close(*Scattering(preset).transform([moved, atoms]), preset, 1e-3)


@each_local
def test_distant_molecules_add_up(preset):
    first, second = molecule("H2O"), molecule("CH3OH")
    second.translate([300, 40, -500])
    both, *parts = Scattering(preset).transform([first + second, first, second])
    assert_close(both, sum(parts), preset, 3e-3)


@each_local
def test_a_long_molecule_is_not_clipped(preset):
    chains = [Atoms(f"C{n}", [[1.3 * k, 0, 0] for k in range(n)]) for n in (20, 40, 60)]
    short, middle, long = Scattering(preset).transform(chains)
    assert_close(long, 2 * middle - short, preset, 2e-3)


@each_preset
def test_a_padded_batch_equals_its_molecules_alone(preset):
    structures = [molecule("H2"), displaced("CH3SH", 1), displaced("H2O", 2)]
    together = PRESETS[preset].compute(Batch.of(structures, CPU)).numpy()
    for row, atoms in zip(together, structures, strict=True):
        assert_close(row, Scattering(preset, device="cpu").transform([atoms])[0], preset, 2e-5)


@pytest.mark.parametrize("preset", [n for n in GENERAL if PRESETS[n].has_gradient])
def test_gradients_are_finite_where_fields_vanish(preset):
    batch = Batch.of([molecule("H2"), molecule("CH4"), Atoms("C")], CPU)
    batch.positions.requires_grad_()
    features = PRESETS[preset].compute(batch)
    (gradient,) = torch.autograd.grad(features.sum(), batch.positions)
    assert gradient.isfinite().all() and gradient.any()


@each_preset
def test_every_feature_has_its_own_label(preset):
    scattering = Scattering(preset).fit([molecule("CH3OH")])
    width = scattering.transform([molecule("H2O")]).shape[1]
    assert len(set(scattering.get_feature_names_out())) == width
    assert {len(column) for column in scattering.labels().values()} == {width}


@pytest.mark.parametrize("preset", PRESETS)
def test_settings_survive_their_description(preset):
    assert descriptor_from(PRESETS[preset].describe()) == PRESETS[preset]


@each_preset
def test_no_tensor_is_left_on_the_wrong_device(preset):
    """Torch's meta device checks this where there is no GPU."""
    descriptor, meta = PRESETS[preset], torch.device("meta")
    compute = getattr(descriptor, "_scatter", descriptor.compute)
    assert compute(Batch.of([molecule("H2"), molecule("CH4")], meta)).is_meta


@each_preset
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_agrees_with_cpu(preset):
    structures = [displaced(name, 0) for name in ("H2O", "C6H6", "CH3SH", "CH3CONH2")]
    cpu, gpu = (Scattering(preset, device=d).transform(structures) for d in ("cpu", "cuda"))
    assert_close(gpu, cpu, preset, 1e-4)


@pytest.mark.parametrize("preset", [n for n in GENERAL if PRESETS[n].has_gradient])
@pytest.mark.parametrize("size", [0.04, 0])
def test_gradients_agree_with_finite_differences(preset, size):
    """With no displacement, the two hydrogens tie for the outermost atom."""
    descriptor, atoms = PRESETS[preset].for_elements([1, 6, 8]), displaced("H2CO", 7, size)
    if "coulomb" in preset and not size:
        with pytest.raises(MolscatterError, match="rows of its Coulomb matrix tie"):
            descriptor.check_gradient(atoms)
        return
    descriptor.check_gradient(atoms)
    batch, random = Batch.of([atoms], CPU, torch.float64), np.random.default_rng(0)
    positions = batch.positions.requires_grad_()
    features = descriptor.compute(batch)[0]
    weights = torch.from_numpy(random.normal(size=len(features))) / (features.detach().abs() + 1e-3)
    (gradient,) = torch.autograd.grad(features @ weights, positions)
    step = torch.from_numpy(random.normal(0, 1e-6, positions.shape))
    ahead, behind = (
        descriptor.compute(replace(batch, positions=positions.detach() + move))[0] @ weights
        for move in (step, -step)
    )
    assert (gradient * step).sum().item() == pytest.approx((ahead - behind).item() / 2, rel=1e-5)


@pytest.mark.parametrize("preset", ["kymatio-qm7", "fourier"])
def test_a_frame_that_swings_gives_no_gradient(preset):
    for name in ("CH4", "NH3", "C6H6"):
        with pytest.raises(MolscatterError, match="principal moments"):
            PRESETS[preset].check_gradient(displaced(name, 0, 1e-3))
    for name in ("CO2", "H2", "S"):  # turning about their axis moves no atom
        PRESETS[preset].check_gradient(molecule(name))
