"""The charges and spins that a molecule can have, and those that free atoms do have."""

from ase.data import chemical_symbols, ground_state_magnetic_moments

from molscatter.molecules.molecule import UNSTATED, Molecule

# ASE's table gives cerium (¹G) and einsteinium (⁴I) the wrong parity, and lawrencium (²P) nothing.
_MULTIPLICITIES = {
    symbol: moment + 1
    for symbol, moment in zip(chemical_symbols, ground_state_magnetic_moments, strict=False)
} | {"Ce": 1, "Es": 4, "Lr": 2}


def atomic_multiplicity(number: int) -> int:
    """That of the neutral atom's observed ground state; `UNSTATED` past lawrencium."""
    return int(_MULTIPLICITIES.get(chemical_symbols[number], UNSTATED))


def known_multiplicity(molecule: Molecule) -> int:
    """The stated one, or a neutral atom's observed one, or else `UNSTATED`."""
    is_free_atom = len(molecule.numbers) == 1 and molecule.charge == 0
    if molecule.multiplicity == UNSTATED and is_free_atom:
        return atomic_multiplicity(molecule.numbers.item())
    return molecule.multiplicity


def unpaired_electrons(molecule: Molecule, core: int = 0) -> int:
    """By its known multiplicity, or else the fewest possible outside `core` frozen electrons."""
    multiplicity = known_multiplicity(molecule)
    if multiplicity == UNSTATED:
        return (int(molecule.numbers.sum()) - core - molecule.charge) % 2
    return multiplicity - 1


def impossible_state(molecule: Molecule, core: int = 0) -> str | None:
    """Why no state has its charge and spin, with `core` electrons frozen; or None."""
    charge = molecule.charge
    electrons = int(molecule.numbers.sum()) - core - charge
    if electrons < 1:
        where = " outside its cores" if core else ""
        return f"charge {charge:+d} leaves it no electrons{where}"
    unpaired = unpaired_electrons(molecule, core)
    if not 0 <= unpaired <= electrons or (electrons - unpaired) % 2:
        frozen = f", {core} of them in core potentials" if core else ""
        return (
            f"multiplicity {unpaired + 1} is impossible with charge {charge}, "
            f"which gives it {electrons + core} electrons{frozen}"
        )
    return None
