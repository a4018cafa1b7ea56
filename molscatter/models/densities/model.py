"""A bijective operator from the promolecular density to the SCF one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from molscatter.density import SPHERICAL, Density, FreeAtoms, superpose
from molscatter.features.batch import Batch, chunks
from molscatter.features.engine import check_all
from molscatter.features.rasterizing import Lattice
from molscatter.models.composition import Composition, state_of
from molscatter.models.densities.network import DensityNetwork
from molscatter.molecules.geometry import Structure
from molscatter.operators.bijective import Operator, Residual

OPERATOR = "operator"
VACUUM = 1e-7  # electrons per Å³; where the promolecule has less, no atom claims what is there


@dataclass
class DensityModel:
    """v -> v + Kv, where Kv = Σ_a ⟨v, w_a⟩ (ψ_a − u ∫ψ_a).

    w_a is atom a's Hirshfeld weight, so ⟨v, w_a⟩ is its share of the electrons. The network's ψ_a
    says how it redistributes them. u is the valence density over its integral, and makes ∫Kv zero.
    The weights add up to 1 at most and ∫|ψ_a| + |∫ψ_a| < 1, so K is a contraction in L¹.
    """

    network: DensityNetwork
    atoms: FreeAtoms
    composition: Composition
    method: str
    """The source of the training densities."""
    geometries: tuple[str, ...]

    def check(self, structure: Structure) -> None:
        self.composition.check(structure)

    def promolecule(self, structure: Structure) -> Density:
        return superpose(structure, self.atoms).promolecule(state_of(structure)[0])

    def predict(self, structures: Iterable[Structure]) -> list[Density]:
        """The operator applied to each promolecule, in closed form. It predicts no spin density."""
        check_all(molecules := list(structures), self.check)
        found = [self.promolecule(molecule) for molecule in molecules]
        with torch.no_grad():
            for run in chunks([len(molecule.numbers) for molecule in molecules], 1000):
                for start, change in zip(found[run], self.changes(found[run]), strict=True):
                    start.bonding[:, 0] += change.cpu().numpy()
        return found

    def layer(self, structure: Structure, lattice: Lattice) -> "DensityLayer":
        """The operator for these nuclei, on any function that is sampled on the lattice."""
        check_all([structure], self.check)
        start = self.promolecule(structure)
        with torch.no_grad():
            return DensityLayer(start, self.kernels([start])[0].cpu(), lattice)

    def kernels(self, promolecules: Sequence[Density]) -> Sequence[Tensor]:
        """For each molecule, its ψ_a as (atoms, terms)."""
        batch = Batch.of(promolecules, self.network.start.device)
        charges = torch.tensor([float(state_of(start)[0]) for start in promolecules])
        return self.network(batch, charges).split(batch.sizes)

    def changes(self, promolecules: Sequence[Density]) -> list[Tensor]:
        """K applied to each promolecule, of which an atom's share is just its own electrons."""
        return [
            _change(start, psi, psi.new_tensor(start.coefficients("total").sum(1)))
            for start, psi in zip(promolecules, self.kernels(promolecules), strict=True)
        ]


class DensityLayer(Residual):
    """It maps (x, y, z) values, in electrons per Å³, to others, and `inverse` maps them back."""

    def __init__(self, promolecule: Density, psi: Tensor, lattice: Lattice) -> None:
        super().__init__()
        self.promolecule, self.psi, self.lattice = promolecule, psi, lattice

    def change(self) -> Operator:
        positions, sample = self.promolecule.positions, self.lattice.sample
        atoms = torch.from_numpy(self.promolecule.coefficients("total"))
        # The shares are the adjoint of adding up the atoms, applied to v over their sum.
        total, shares_of = torch.func.vjp(
            lambda amounts: sample(positions, amounts[:, None] * atoms), torch.ones(len(atoms))
        )[:2]
        weights = self.lattice.spacing**3 / (total.abs() + VACUUM)

        def apply(v: Tensor) -> Tensor:
            (shares,) = shares_of((v.cpu() * weights).float())
            return sample(positions, _change(self.promolecule, self.psi, shares)).to(v)

        return apply


def _change(promolecule: Density, psi: Tensor, shares: Tensor) -> Tensor:
    valence, moved = (
        psi.new_tensor(promolecule.promolecule().coefficients("valence")),
        shares[:, None] * psi,
    )
    return moved - valence * (moved[:, SPHERICAL].sum() / valence.sum())
