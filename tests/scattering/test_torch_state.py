"""What the user has set in torch changes no result, and no call changes it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from ase.build import molecule

from molscatter import Scattering
from molscatter.scattering import HarmonicScattering3D, MorletScattering2D, Scattering2D, devices
from molscatter.scattering.cores import across_threads
from molscatter.scattering.devices import best_device, computing_on
from molscatter.scattering.precision import full_precision

CPU = torch.device("cpu")


def everything():
    volume = torch.linspace(0, 99, 512).sin().view(8, 8, 8)
    return [
        HarmonicScattering3D(1, (8, 8, 8), L=1)(volume).numpy(),
        MorletScattering2D(1, (8, 8), L=2)(volume).numpy(),
        Scattering("kymatio-qm7", J=1, L=1).transform([molecule("H2"), molecule("H2O")]),
        Scattering2D(2, (8, 8), L=2)(volume).numpy(),
        Scattering().transform([molecule("H2O")]),
    ]


def in_a_new_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


@pytest.fixture
def restored():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)
    torch.set_float32_matmul_precision("highest")


def test_importing_it_loads_only_torch_numpy_and_scipy(imports_of):
    extra = imports_of("import molscatter.scattering") - imports_of("import torch, numpy, scipy")
    assert extra - set(sys.stdlib_module_names) == {"molscatter"}


@pytest.mark.parametrize("flushes", [False, True])
def test_the_users_settings_change_nothing_and_are_kept(flushes, restored):
    expected = everything()
    torch.set_num_threads(3)
    flushes = torch.set_flush_denormal(flushes) and flushes
    torch.set_float32_matmul_precision("medium")
    generator = torch.get_rng_state()
    with torch.autocast("cpu"):
        found = everything()
        assert torch.is_autocast_enabled("cpu")
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-5, atol=1e-7)
    assert torch.get_num_threads() == in_a_new_thread(torch.get_num_threads) == 3
    assert (torch.tensor(1e-30) * 1e-10 == 0) == flushes
    assert torch.get_float32_matmul_precision() == "medium"
    assert torch.equal(torch.get_rng_state(), generator)


def test_jobs_have_one_thread_while_the_users_threads_keep_theirs(restored):
    def counts(_):
        return torch.get_num_threads(), in_a_new_thread(torch.get_num_threads), best_device()

    torch.set_num_threads(3)
    with computing_on("cpu", n_jobs=2):
        for found in across_threads(counts, range(3), CPU):
            assert found == (1, 3, CPU) and torch.get_num_threads() == 3


def test_tf32_is_off_until_the_last_block_ends(restored):
    torch.backends.cuda.matmul.allow_tf32 = True
    with full_precision():
        in_a_new_thread(full_precision()(list))
        assert not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cuda.matmul.allow_tf32


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_tf32_is_off_when_set_for_one_back_end(restored):
    matmul = torch.backends.cuda.matmul
    matmul.fp32_precision = "tf32"
    with full_precision():
        assert matmul.fp32_precision == "ieee"
    assert matmul.fp32_precision == "tf32"


def test_a_gpu_without_kernels_leaves_the_cpu(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(devices, "_failure_of", devices._failure_of.__wrapped__)
    assert best_device() == CPU
    with pytest.raises(ValueError, match="no kernel image"), computing_on("cuda"):
        pass
