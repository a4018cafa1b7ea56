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
from molscatter.features.engine import map_batches
from molscatter.features.integrals import Integrals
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


def test_processes_give_what_one_core_does():
    structures = [displaced(name, seed) for seed in range(6) for name in ("H2", "CH4", "H2O")]
    scattering, cores = Scattering("kymatio-qm7", J=0), torch.get_num_threads()
    alone = [scattering.transform([atoms])[0] for atoms in structures]
    torch.set_num_threads(2)
    try:
        np.testing.assert_allclose(scattering.transform(structures), alone, rtol=1e-5)
    finally:
        torch.set_num_threads(cores)


@pytest.mark.parametrize(
    ("options", "atoms", "message"),
    [
        ({"preset": "kymatio"}, Atoms("H"), "did you mean 'kymatio-qm7'"),
        ({"engine": "fft"}, Atoms("H"), "unknown engine"),
        ({"engine": "kymatio"}, Atoms("H"), "only whole-space integrals"),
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
            "grid",
        ),
    ],
)
def test_bad_input_is_refused_by_name(options, atoms, message):
    with pytest.raises(MolscatterError, match=message):
        Scattering(**options).transform([atoms])


def test_the_engine_needs_only_torch_numpy_and_scipy(imports_of):
    loaded = imports_of("import molscatter.features.engine, molscatter.features.presets")
    assert not loaded & {"ase", "rich", "zarr", "sklearn", "prefect", "pandas"}
