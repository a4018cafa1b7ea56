"""Recover molecules from their coefficients, and measure how near they come."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from molscatter.errors import MolscatterError
from molscatter.features.frames import align
from molscatter.features.presets import find_preset
from molscatter.models.arrays import Floats
from molscatter.molecules.molecule import Molecule, naming
from molscatter.molecules.shells import electron_counts
from molscatter.scattering.wavelets import gaussian_monomials
from molscatter.studies.inversion import recover_geometry, recover_volume
from molscatter.studies.superposition import superposed

MAX_ATOMS = 100
VOXEL = 0.3  # Å, which is also the width of each atom's Gaussian
MAX_VOXELS = 64**3


class Inverted(NamedTuple):
    original: Molecule
    start: Molecule
    recovered: Molecule
    """Both are laid on the original."""
    start_rmsd: float
    rmsd: float
    mismatch: float


class InvertedDensity(NamedTuple):
    original: Floats
    recovered: Floats
    """Electrons per Å³, moved and mirrored to match the original."""
    error: float
    """∫|Δρ| over the number of electrons."""
    mismatch: float


def check_size(molecule: Molecule, density: bool) -> None:
    """Refuse a molecule whose geometry, or density, would take too long to recover."""
    with naming(molecule):
        atoms = len(molecule.numbers)
        if atoms > MAX_ATOMS:
            raise MolscatterError(f"it has {atoms} atoms; inversion takes {MAX_ATOMS}")
        voxels = np.prod(_voxels(molecule)[1])
        if density and voxels > MAX_VOXELS:
            raise MolscatterError(f"it needs {voxels} voxels; inversion takes {MAX_VOXELS}")


def invert_geometry(
    molecule: Molecule, preset: str, displacement: float | None, attempts: int, seed: int
) -> Inverted:
    """From coordinates with normal noise of `displacement` Å, or with None from a random cloud."""
    numbers = molecule.numbers
    random = np.random.default_rng([seed, molecule.id])
    descriptor = find_preset(preset).for_data(numbers, len(numbers))
    if not descriptor.has_gradient:
        raise MolscatterError(f"the preset {preset!r} has no gradient to descend; try 'readout'")
    with naming(molecule):
        descriptor.check(molecule)
    noise = random.normal(size=molecule.positions.shape)
    cloud = 0.5 * len(numbers) ** (1 / 3) * noise
    start = cloud if displacement is None else molecule.positions + displacement * noise
    found = recover_geometry(descriptor, molecule, start, attempts=attempts, seed=seed)
    before, start_rmsd = superposed(numbers, moving=start, fixed=molecule.positions)
    after, rmsd = superposed(numbers, moving=found.values, fixed=molecule.positions)
    return Inverted(
        original=molecule,
        start=replace(molecule, positions=before),
        recovered=replace(molecule, positions=after),
        start_rmsd=start_rmsd,
        rmsd=rmsd,
        mismatch=found.mismatch,
    )


def invert_density(molecule: Molecule, seed: int) -> InvertedDensity:
    """Of its valence electrons as Gaussians, with every voxel free."""
    centres, shape = _voxels(molecule)
    offsets = (torch.arange(n) - n // 2 - x[:, None] for n, x in zip(shape, centres.T, strict=True))
    weights = torch.from_numpy(electron_counts(molecule.numbers)["valence"]).double()
    factors = [gaussian_monomials(axis, 1.0, 0)[0] for axis in offsets]
    original = torch.einsum("s,sx,sy,sz->xyz", weights, *factors).float().numpy()
    found = recover_volume(original, seed=seed)
    mirrors = [
        np.flip(found.values, tuple(np.flatnonzero(signs).tolist()))
        for signs in np.ndindex(2, 2, 2)
    ]
    best = min((_shifted(m, original) for m in mirrors), key=lambda m: np.abs(m - original).sum())
    error = float(np.abs(best - original).sum() / original.sum())
    return InvertedDensity(
        original=original / VOXEL**3,
        recovered=best / VOXEL**3,
        error=error,
        mismatch=found.mismatch,
    )


def _voxels(molecule: Molecule) -> tuple[torch.Tensor, list[int]]:
    """The atoms' positions in voxels, from the middle, and the shape of a box around them."""
    centres = align(torch.tensor(molecule.positions)) / VOXEL
    return centres, (2 * (centres.amax(dim=0).int() + 6)).tolist()


def _shifted(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    overlaps = np.fft.ifftn(np.fft.fftn(fixed) * np.fft.fftn(moving).conj()).real
    return np.roll(moving, np.unravel_index(overlaps.argmax(), fixed.shape), (0, 1, 2))
