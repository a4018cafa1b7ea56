"""Labels from AIMNet2 (Anstine, Zubatyuk and Isayev), as atomization energies."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.jit._serialization import load  # public until torch 2.16, and the file has no other form

from molscatter.models.arrays import Floats
from molscatter.models.potential.frames import Frames
from molscatter.molecules.units import KCAL_PER_EV

# In eV, from PySCF at the teacher's level, since it knows no free atom: unrestricted ωB97M with no
# VV10, def2-TZVPP, grid level 4. D3 is zero for one atom.
FREE_ATOMS = {
    1: -13.568676,
    5: -671.344913,
    6: -1030.565809,
    7: -1486.373804,
    8: -2043.909336,
    9: -2715.285650,
    14: -7875.326010,
    15: -9287.406555,
    16: -10834.469287,
    17: -12522.628398,
    35: -70045.276030,
    53: -8102.530559,
}
HALIDES = {9: -2718.088794, 17: -12525.981412, 35: -70048.573089, 53: -8105.675985}

PAIRS_PER_BATCH = {"cpu": 20_000, "cuda": 4_000_000}
MOST_FORCE = 600.0  # kcal/mol/Å; about a C-H bond squeezed to 0.7 Å
MOST_DISAGREEMENT = 1.2  # kcal/mol for each √atom; ordinary frames have a tenth of it


class Teacher:
    """The four networks of `aimnet2_wb97m-d3_ens.jpt`, each of which holds D3(BJ)."""

    def __init__(self, path: Path, device: torch.device) -> None:
        torch._C._set_graph_executor_optimize(False)  # it would warm up anew for each shape
        self.device = device
        self.members = list(load(path, map_location=device).eval().models.children())
        for member in self.members:
            for weight in member.parameters():
                weight.requires_grad_(False)

    def labelled(self, frames: Frames, members: list[int]) -> tuple[Frames, Floats]:
        """With the mean of those networks' labels; and the spread of their energies, (frames,)."""
        sizes = frames.sizes
        energies = np.empty((len(members), len(frames)))
        forces, charges = np.zeros_like(frames.forces), np.zeros_like(frames.partial_charges)
        for size in np.unique(sizes):
            same = np.flatnonzero(sizes == size)
            count = int(np.ceil(len(same) * size**2 / PAIRS_PER_BATCH[self.device.type]))
            for rows in np.array_split(same, min(count, len(same))):
                atoms = frames.starts[rows, None] + np.arange(size)
                positions = frames.positions[atoms]
                inputs = {
                    "coord": (positions - positions.mean(1, keepdims=True)).astype(np.float32),
                    "numbers": frames.numbers[atoms].astype(np.int64),
                    "charge": frames.states[rows, 0].astype(np.float32),
                }
                for place, member in enumerate(members):
                    given = {k: torch.from_numpy(v).to(self.device) for k, v in inputs.items()}
                    found = self.members[member](given)
                    energies[place, rows] = found["energy"].detach().cpu().numpy()
                    forces[atoms] += found["forces"].cpu().numpy()
                    charges[atoms] += found["charges"].detach().cpu().numpy()

        for number, energy in HALIDES.items():
            energies[:, (sizes == 1) & (frames.numbers[frames.starts[:-1]] == number)] = energy
        free = np.zeros(max(FREE_ATOMS) + 1)
        free[list(FREE_ATOMS)] = list(FREE_ATOMS.values())
        energies -= np.add.reduceat(free[frames.numbers], frames.starts[:-1])
        labelled = replace(
            frames,
            values=energies.mean(axis=0) * KCAL_PER_EV,
            forces=forces * np.float32(KCAL_PER_EV / len(members)),
            partial_charges=charges / len(members),
        )
        return labelled, np.ptp(energies, axis=0) * KCAL_PER_EV

    def trusted(self, frames: Frames, members: list[int]) -> Frames:
        """The labelled frames, less those of extreme forces, or on which the networks disagree."""
        frames, spread = self.labelled(frames, members)
        forces = np.maximum.reduceat(np.linalg.norm(frames.forces, axis=1), frames.starts[:-1])
        is_trusted = (forces < MOST_FORCE) & (spread < MOST_DISAGREEMENT * np.sqrt(frames.sizes))
        return frames.take(np.flatnonzero(is_trusted))
