"""Small molecules, and a made-up energy for them, for tests that need no DFT."""

import numpy as np
from ase.build import molecule
from ase.collections import g2

NAMES = [
    name
    for name in g2.names
    if set(g2[name].numbers) <= {1, 6, 7, 8}
    and len(g2[name]) > 2
    and g2[name].numbers.sum() % 2 == 0
]


def displaced(name, seed, size=0.04):
    atoms = molecule(name)
    atoms.positions += np.random.default_rng(seed).normal(0, size, atoms.positions.shape)
    atoms.info["name"] = f"{name}-{seed}"
    return atoms


def morse(atoms):
    """A smooth, size-extensive energy in kcal/mol, and its forces."""
    offsets = atoms.positions[:, None] - atoms.positions
    distances = np.linalg.norm(offsets, axis=2) + 100 * np.eye(len(atoms))
    radii = np.where(atoms.numbers == 1, 0.35, 0.72)
    decay = np.exp(-2 * (distances - radii[:, None] - radii))
    depth = 10 * np.sqrt(np.outer(atoms.numbers, atoms.numbers))
    slopes = 4 * depth * (decay - decay**2) / distances
    return (depth * (decay**2 - 2 * decay)).sum() / 2, -(slopes[..., None] * offsets).sum(axis=1)


def dataset(copies, seed=0):
    """Displaced copies of each molecule, with their energies."""
    structures = [
        displaced(n, seed + 1000 * k + i) for k in range(copies) for i, n in enumerate(NAMES)
    ]
    return structures, np.array([morse(atoms)[0] for atoms in structures])


def write_dataset(path, copies=2):
    """As extended XYZ, with an energy, an intensive property and a fold column."""
    lines = []
    for index, (atoms, energy) in enumerate(zip(*dataset(copies), strict=True)):
        values = f"atomization_energy={energy} gap={energy / len(atoms)} fold={index % 3}"
        lines += [
            str(len(atoms)),
            f"Properties=species:S:1:pos:R:3 name={atoms.info['name']} {values}",
        ]
        lines += [f"{atom.symbol} {atom.x} {atom.y} {atom.z}" for atom in atoms]
    path.write_text("\n".join(lines) + "\n")
    return path
