"""Frames from the student's own dynamics, which finds its minima and falls into its holes."""

from dataclasses import replace

import numpy as np
import torch

from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Pairs
from molscatter.models.potential.network import Network
from molscatter.molecules.units import BOLTZMANN

# All masses are 1, which mixes the modes fastest. The step resolves a triple bond's period.
TIME_STEP = 0.014
STEPS = 25  # between frames, and between searches for pairs
SKIN = 0.5  # Å; a pair that comes in from farther is missed for a few steps, at a weight near 0
MOST_FORCE = 400.0  # kcal/mol/Å
STAGES = ((1.0, 1.5), (1.0, 1.5), (0.0, 7.0), (0.0, 6.0))  # a share of the temperature; friction


def wandered(network: Network, starts: Frames, seed: int) -> Frames:
    """For each start, a family of two hot frames and two that have cooled."""
    random, device = np.random.default_rng(seed), network.unit.device
    readouts = replace(network.readouts, cutoff=network.readouts.cutoff + SKIN)
    temperatures = random.uniform(300, 1300, len(starts))[starts.owners, None]
    speeds = torch.tensor(np.sqrt(BOLTZMANN * temperatures), dtype=torch.float32, device=device)
    generator = torch.Generator(device).manual_seed(seed)

    def thermal() -> torch.Tensor:
        return speeds * torch.randn(len(speeds), 3, generator=generator, device=device)

    positions, velocities = torch.tensor(starts.positions, device=device), thermal()
    found = [starts]
    for heat, friction in STAGES:
        graph = Pairs(found[-1], readouts).graph().to(device)
        damping = np.exp(-friction * TIME_STEP)
        for _ in range(STEPS):
            offsets = (positions[graph.second] - positions[graph.first]).requires_grad_()
            energy = network(graph._replace(offsets=offsets)).values.sum()
            gradient = graph.on_atoms(torch.autograd.grad(energy, offsets)[0])
            velocities -= TIME_STEP * gradient.nan_to_num().clamp(-MOST_FORCE, MOST_FORCE)
            damped = damping * velocities + np.sqrt(heat * (1 - damping**2)) * thermal()
            positions += TIME_STEP * (velocities + damped) / 2
            velocities = damped
        found.append(replace(starts, positions=positions.cpu().numpy().copy()))
    frames = Frames.joined(found[1:])
    # Negative, so that no family of the drawn frames has the same number.
    frames = replace(frames, families=-1 - frames.families)
    return frames.take(np.argsort(frames.families, kind="stable"))
