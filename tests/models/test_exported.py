"""The traced graphs compute what torch does. If not, run `python -m distillation.export`."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest
import torch
from ase import Atoms
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter.features.readouts import Readouts
from molscatter.models.potential import evaluation
from molscatter.models.potential.evaluation import evaluate
from molscatter.models.potential.exported import ExportedForces, is_exported
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.gradients import EXPORTED_SHARD_ATOMS, ShardedGradients
from molscatter.models.potential.loss import Loss
from molscatter.models.potential.network import Network
from molscatter.models.solvers.threads import Threads
from tests.samples import NAMES, displaced

READOUTS = Readouts(elements=(1, 6, 7, 8))
OPT_OUTS = ("ORT_DISABLE_TELEMETRY", "CI")


def random_network(hidden):
    network = Network(READOUTS, hidden=hidden, quantity="energy")
    network.initialise(unit=10.0, seed=0)
    with torch.no_grad():
        network.output.normal_(generator=torch.Generator().manual_seed(0))
        network.reader_bias += 0.1
        network.to_charges *= 20
    return network


@cache
def exported(hidden):
    return ExportedForces(random_network(hidden).freeze())


@st.composite
def structures(draw):
    """Squeezed against the wall or pulled apart, and in any state."""
    name = draw(st.sampled_from([*NAMES, "O"]))
    atoms = Atoms("O") if name == "O" else displaced(name, draw(st.integers(0, 99)))
    atoms.positions *= draw(st.sampled_from([0.7, 1.0, 1.0, 3.0, 12.0]))
    atoms.info["charge"] = draw(st.integers(-2, 2))
    return atoms


@given(st.lists(structures(), min_size=1, max_size=4), st.sampled_from([16, 64]))
def test_it_agrees_with_torch(structures, hidden):
    frames = Frames.of(structures)
    found = exported(hidden).evaluate(frames)
    expected = evaluate(exported(hidden).network, frames, forces=True)
    assert found.values == pytest.approx(expected.values, rel=1e-4, abs=1e-2)
    assert found.charges == pytest.approx(expected.charges, abs=1e-4)
    assert found.forces == pytest.approx(expected.forces, rel=1e-3, abs=5e-2)


@settings(max_examples=8)
@given(st.lists(structures(), min_size=1, max_size=12), st.sampled_from([16, 64]))
def test_its_gradients_agree_with_torch(structures, hidden):
    frames, random = Frames.of(structures), np.random.default_rng(0)
    frames = replace(
        frames,
        values=random.normal(size=len(frames)),
        forces=random.normal(size=frames.forces.shape).astype(np.float32),
        partial_charges=random.normal(size=len(frames.numbers)).astype(np.float32),
        families=np.arange(len(frames)) // 2,
    )
    found = []
    for by_export in (True, False):
        loss = Loss(forces=3.0, differences=2.0, charges=50.0)
        gradients = ShardedGradients(random_network(hidden), loss, Threads())
        assert gradients.is_exported
        gradients.is_exported = by_export
        with mock.patch("molscatter.models.potential.gradients.SHARD_ATOMS", EXPORTED_SHARD_ATOMS):
            gradients.backward(frames)
        found.append({name: own.grad for name, own in gradients.network.named_parameters()})
    for name, expected in found[1].items():
        expected = torch.zeros_like(found[0][name]) if expected is None else expected
        error = (found[0][name] - expected).abs().max()
        assert error <= 5e-3 * expected.abs().max() + 1e-4, name


def test_errors_of_exactly_zero_give_finite_gradients():
    twins = [displaced("H2O", 0)] * 2
    frames = Frames.of(twins, np.zeros(2), [np.ones((3, 3))] * 2)
    gradients = ShardedGradients(random_network(16), Loss(forces=1.0), Threads())
    gradients.backward(frames)
    assert all(own.grad.isfinite().all() for own in gradients.network.parameters())


def test_batches_come_back_in_the_order_given(monkeypatch):
    monkeypatch.setitem(evaluation.ATOMS_PER_BATCH, "cpu", 12)
    structures = [displaced(name, 0) for name in (*NAMES, *reversed(NAMES))]
    together = exported(16).evaluate(Frames.of(structures))
    apart = [exported(16).evaluate(Frames.of([each])) for each in structures]
    assert together.values == pytest.approx([own.values[0] for own in apart], abs=1e-2)
    assert together.forces == pytest.approx(np.concatenate([own.forces for own in apart]), abs=5e-2)


@pytest.mark.parametrize("other", [{"width": 16}, {"orders": 2}, {"quantity": "other"}])
def test_other_architectures_are_left_to_torch(other):
    assert is_exported(Network(READOUTS, quantity="energy"))
    assert not is_exported(Network(READOUTS, **{"quantity": "energy"} | other))


def test_the_runtime_keeps_no_record_of_its_use(tmp_path):
    """With its telemetry on, it would write an identifier and a queue of events."""
    script = """
import sys
from ase.build import molecule
from molscatter import Calculator
molecule("H2O", calculator=Calculator("organic", device="cpu")).get_forces()
assert "onnxruntime" in sys.modules
"""
    variables = {name: text for name, text in os.environ.items() if name not in OPT_OUTS}
    variables |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=variables, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))
