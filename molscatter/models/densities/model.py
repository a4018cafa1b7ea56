"""A bijective operator from the promolecular density to the SCF one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from molscatter.density import SPHERICAL, Density, FreeAtoms, superpose
from molscatter.errors import MolscatterError
from molscatter.features.batch import chunks
from molscatter.features.rasterizing import Lattice
from molscatter.models import archive
from molscatter.models.arrays import State
from molscatter.models.atomwise.weights import restored, state_of_module
from molscatter.models.composition import Composition
from molscatter.models.densities.first_network import FirstNetwork
from molscatter.models.densities.network import DensityNetwork
from molscatter.models.inputs import MoleculeLike, as_molecule, as_molecules
from molscatter.molecules.molecule import Molecule
from molscatter.operators.bijective import Operator, Residual
from molscatter.scattering.devices import best_device
from molscatter.scattering.precision import full_precision

OPERATOR = "operator"
ATOMS_AT_ONCE = 1000
VACUUM = 1e-7  # electrons per Å³; where the promolecule has less, no atom claims what is there


@dataclass(repr=False, eq=False)
class DensityModel:
    """v -> v + Kv, where Kv = Σ_a ⟨v, w_a⟩ (ψ_a − u ∫ψ_a).

    w_a is atom a's Hirshfeld weight, so ⟨v, w_a⟩ is its share of the electrons. The network's ψ_a
    says how it redistributes them. u is the valence density over its integral, and makes ∫Kv zero.
    The weights add up to 1 at most and ∫|ψ_a| + |∫ψ_a| < 1, so K is a contraction in L¹.
    """

    network: DensityNetwork | FirstNetwork
    atoms: FreeAtoms
    composition: Composition
    method: str
    """The source of the training densities."""
    geometries: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<DensityModel of {self.method}>"

    def check(self, molecule: Molecule) -> None:
        """Refuse an element, a charge or a spin that the operator never saw."""
        self.composition.check(molecule)

    def promolecule(self, molecule: MoleculeLike | Density) -> Density:
        """The free atoms at the molecule's nuclei, with its charge: the operator's input."""
        molecule = as_molecule(molecule)
        return superpose(molecule.numbers, molecule.positions, self.atoms).promolecule(
            molecule.charge
        )

    @full_precision()
    @torch.no_grad()
    def predict(self, molecules: Iterable[MoleculeLike | Density]) -> list[Density]:
        """The operator applied to each promolecule, in closed form. It predicts no spin density."""
        found = [self.promolecule(molecule) for molecule in as_molecules(molecules, self.check)]
        self.network.to(best_device())
        for chunk in chunks([len(density.numbers) for density in found], ATOMS_AT_ONCE):
            for start, change in zip(found[chunk], self.changes(found[chunk]), strict=True):
                start.bonding[:, 0] += change.cpu().numpy()
        return found

    @full_precision()
    @torch.no_grad()
    def layer(self, molecule: MoleculeLike | Density, lattice: Lattice) -> "DensityLayer":
        """The operator for these nuclei, on any function that is sampled on the lattice."""
        (checked,) = as_molecules([molecule], self.check)
        start = self.promolecule(checked)
        return DensityLayer(start, self.kernels([start])[0].cpu(), lattice)

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """As `Model.save`."""
        archive.write_archive(Path(path).expanduser(), self.header(), self.arrays(), force=force)

    def header(self) -> dict[str, Any]:
        """All of a model file but its arrays."""
        return {
            "model": OPERATOR,
            "version": self.network.version,
            "parameters": self.network.parameters_by_name,
            "composition": vars(self.composition),
            "method": self.method,
            "geometries": self.geometries,
        }

    def arrays(self) -> State:
        atoms = {str(number): row for number, row in self.atoms.items()}
        return archive.prefixed("atom.", atoms) | dict(state_of_module(self.network))

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: State) -> Self:
        """The inverse of `header` and `arrays`."""
        version = header.get("version", 1)
        if version > DensityNetwork.version:
            raise MolscatterError("its density operator is from a newer molscatter; upgrade")
        composition = Composition.restore(header["composition"])
        kind = FirstNetwork if version == FirstNetwork.version else DensityNetwork
        with torch.random.fork_rng(devices=[]):
            network = kind(composition.elements, **header["parameters"])
        return cls(
            network=restored(network, arrays),
            atoms={int(number): row for number, row in archive.under("atom.", arrays).items()},
            composition=composition,
            method=header["method"],
            geometries=tuple(header["geometries"]),
        )

    def kernels(self, promolecules: Sequence[Density]) -> Sequence[Tensor]:
        """For each molecule, its ψ_a as (atoms, terms)."""
        terms = self.network([as_molecule(start) for start in promolecules])
        return terms.split([len(start.numbers) for start in promolecules])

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
    valence = psi.new_tensor(promolecule.promolecule().coefficients("valence"))
    moved = shares[:, None] * psi
    return moved - valence * (moved[:, SPHERICAL].sum() / valence.sum())
