import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, molecule
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from molscatter import MolscatterError, Scattering
from molscatter.features.batch import Batch
from molscatter.features.engine import compute_features, map_batches
from molscatter.features.integrals import Integrals
from molscatter.features.presets import with_engine
from tests.samples import displaced


def test_features_agree_with_kymatio():
    # Hydrogen comes first: Kymatio's own rasterizer would drop the core channel after it.
    water = displaced("H2O", 0)[[1, 0, 2]]
    ours, theirs = (Scattering("kymatio-qm7", J=1, engine=e) for e in ("torch", "kymatio"))
    errors, labels = (
        np.abs(ours.transform([water]) / theirs.transform([water]) - 1)[0],
        ours.labels(),
    )
    q, first = labels["q"], labels["order"] < 2
    assert errors[q == 0.5].max() < 2e-2
    assert errors[q == 1].max() < 3e-3
    assert errors[(q >= 2) & first].max() < 2e-4
    # At order 2 each engine's grid puts it 3e-4 to 4e-4 from water's converged values.
    assert errors[(q >= 2) & ~first].max() < 1e-3


def test_features_agree_with_double_precision_on_a_fine_grid():
    atoms, coarse = displaced("CH3OH", 0), Integrals(channels=("valence",))
    fine = replace(coarse, spacing=0.2).compute(Batch.of([atoms], dtype=torch.float64))
    assert (coarse.compute(Batch.of([atoms])) / fine - 1).abs().max() < 1e-3


def test_one_atom_has_the_integrals_of_a_gaussian():
    scattering = Scattering("kymatio-qm7", L=5, powers=[0.7, 1, 2.5], channels=["nuclear"], J=3)
    (features,), labels = scattering.transform([Atoms("O")]), scattering.labels()
    smooth, q = labels["l"] == 0, labels["q"]
    variance = 4 + (labels["scale"] ** 2 + labels["scale2"] ** 2) / 0.1126**2
    expected = 8**q * (2 * np.pi * variance) ** (1.5 * (1 - q)) / q**1.5
    np.testing.assert_allclose(features[smooth], expected[smooth], rtol=2e-4)


def test_channels_count_electrons_and_bonds():
    scattering = Scattering(
        "kymatio-qm7", max_order=0, powers=[1], channels=["valence", "core", "bond"]
    )
    hydrogen, iodide, apart = scattering.transform(
        [molecule("H2"), Atoms("HI", [[0, 0, 0], [0, 0, 1.6]]), Atoms("C2", [[0, 0, 0], [0, 0, 3]])]
    )
    assert hydrogen[1] == 0 and apart[2] == 0 and min(hydrogen[2], iodide[2]) > 0.1
    np.testing.assert_allclose(iodide[:2], [8, 46], rtol=1e-4)


def test_it_works_in_a_pipeline():
    structures = [molecule(name) for name in ("H2O", "CH4", "NH3")]
    pipeline = clone(make_pipeline(Scattering("kymatio-qm7", J=0), LinearRegression()))
    np.testing.assert_allclose(pipeline.fit(structures, [1, 2, 4]).predict(structures), [1, 2, 4])
    assert Scattering("kymatio-qm7").transform([]).shape == (0, 300)


def test_a_batch_is_halved_when_memory_runs_out():
    def count_atoms(batch):
        if len(batch.sizes) > 2:
            raise torch.OutOfMemoryError
        return torch.tensor(batch.sizes)

    structures = [molecule(name) for name in ("H2", "C6H6", "H2O", "CH4", "NH3")]
    sizes = map_batches(count_atoms, structures, Scattering()._descriptor())
    assert sizes.tolist() == [2, 12, 3, 5, 4]


@pytest.mark.parametrize(("n_jobs", "forks"), [(None, 0), (2, 1)])
def test_cores_give_what_one_does_and_fork_only_on_request(n_jobs, forks, monkeypatch):
    structures = [displaced(name, seed) for seed in range(6) for name in ("H2", "CH4", "H2O")]
    alone = [Scattering("order-1", J=0).transform([atoms])[0] for atoms in structures]
    calls, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: calls.append(1) or fork())
    monkeypatch.setattr("molscatter.scattering.cores.thread_count", lambda: 2)
    found = Scattering("order-1", J=0, n_jobs=n_jobs, device="cpu").transform(structures)
    np.testing.assert_allclose(found, alone, rtol=1e-5)
    assert len(calls) == forks


def test_a_padded_batch_takes_molecules_that_pass_alone(monkeypatch):
    descriptor = Integrals(max_order=0)
    long, wide = Atoms("C9", [[1.3 * k, 0, 0] for k in range(9)]), molecule("C6H6")
    alone = torch.cat([descriptor.compute(Batch.of([atoms])) for atoms in (long, wide)])
    grids = [descriptor._gaussians(Batch.of([atoms])).grid for atoms in (long, wide)]
    most = 3 * max(np.prod(grid.shape) for grid in grids)
    monkeypatch.setattr("molscatter.features.integrals.MAX_VALUES", most)
    monkeypatch.setattr(Integrals, "atoms_per_batch", {"cpu": 100, "cuda": 100})  # as on a GPU
    torch.testing.assert_close(descriptor.compute(Batch.of([long, wide])), alone)


def test_kymatios_features_do_not_depend_on_the_batch():
    descriptor = with_engine(Integrals(J=0, L=1, max_order=1, channels=("valence",)), "kymatio")
    together = compute_features(descriptor, [molecule("H2"), molecule("CS2")])
    np.testing.assert_array_equal(together[:1], compute_features(descriptor, [molecule("H2")]))


@pytest.mark.parametrize(
    ("options", "atoms", "message"),
    [
        ({"preset": "kymatio"}, Atoms("H"), "did you mean 'kymatio-qm7'"),
        ({"engine": "fft"}, Atoms("H"), "unknown engine"),
        ({"engine": "kymatio"}, Atoms("H"), "only whole-space integrals"),
        ({"device": "tpu"}, Atoms("H"), "unknown device"),
        ({"device": "cuda:99"}, Atoms("H"), "cannot compute on cuda:99"),
        ({"n_jobs": 0}, Atoms("H"), "n_jobs"),
        ({"J": 2}, Atoms("H"), "has no J"),
        ({"preset": "kymatio-qm7", "powers": [0]}, Atoms("H"), "positive"),
        ({"preset": "scf"}, Atoms("H"), "no electron density"),
        ({"preset": "planar"}, molecule("NH3"), "molecule 1: it is not planar: atom 1"),
        ({}, Atoms("Br"), "no channel for Br"),
        ({}, Atoms("H2"), "molecule 1: atoms 1 and 2 overlap"),
        ({}, Atoms("H", [[np.nan, 0, 0]]), "NaN"),
        ({}, Atoms("X"), "unknown element"),
        ({}, bulk("C"), "periodic"),
        (
            {"preset": "kymatio-qm7"},
            Atoms("C3375", 4.0 * np.indices((15, 15, 15)).reshape(3, -1).T),
            "molecule 1: .* grid",
        ),
    ],
)
def test_bad_input_is_refused_by_name(options, atoms, message):
    with pytest.raises(MolscatterError, match=message):
        Scattering(**options).transform([atoms])


def test_the_engine_needs_only_torch_numpy_and_scipy(imports_of):
    loaded = imports_of("import molscatter.features.engine, molscatter.features.presets")
    assert not loaded & {"ase", "rich", "zarr", "sklearn", "prefect", "pandas"}
