"""What the build needs of the public data, in one small file: geometries, and no labels."""

import gzip
import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from ase.io import iread
from rdkit import Chem

from molscatter.molecules.bonds import find_bonds, graph_key
from molscatter.molecules.geometry import Structure
from molscatter.molecules.molecule import Molecule

LARGE = 9  # heavy atoms; the test sets' molecules of more are kept out of training
POSITION_STEP = 1e-3  # Å; the file has 16-bit coordinates

# Force fields and the generator miss these, so xTB builds them, and the student relaxes them.
ODDITIES = """
    [H][H] N#N [C-]#[O+] O=C=O S=C=S O=C=S [C-]#[S+] N#[N+][O-] O=[O+][O-] O=S=O O=S(=O)=O FF ClCl
    BrBr II FCl FBr FI ClBr ClI BrI F Cl Br I O S N P B [SiH4] C OO SS NN NO N=N N=O ON=O C#N
    [C-]#[NH+] N=C=O OC#N C#[N+][O-] N=[N+]=[N-] C=[N+]=[N-] O[N+](=O)[O-] N[N+](=O)[O-] FN=O ClN=O
    Cl[N+](=O)[O-] F[N+](=O)[O-] O=N[N+](=O)[O-] [O-][N+](=O)[N+](=O)[O-] OF OCl OBr OI FOF ClOCl
    FOOF FN(F)F ClN(Cl)Cl FN=NF N#CC#N O=C=C=C=O C=C=O C=O C=S OS(=O)O OS(=O)(=O)O ClSCl ClSSCl
    ClS(Cl)=O FS(F)=O ClS(Cl)(=O)=O FS(F)(=O)=O FS(F)(F)F FS(F)(F)(F)(F)F CS(F)(F)(F)(F)F
    FS(F)(F)(F)(F)c1ccccc1 S1SSSSSSS1 FP(F)F ClP(Cl)Cl BrP(Br)Br FP(F)(F)(F)F ClP(Cl)(Cl)(Cl)Cl
    O=P(Cl)(Cl)Cl O=P(F)(F)F OP(=O)(O)O OP(=O)O PP P12P3P1P23 FB(F)F ClB(Cl)Cl BrB(Br)Br OB(O)O
    [BH3-][NH3+] [BH3-][N+](C)(C)C B1NBNBN1 F[Si](F)(F)F Cl[Si](Cl)(Cl)Cl Br[Si](Br)(Br)Br
    O[Si](O)(O)O [SiH3]O[SiH3] FC(F)(F)F ClC(Cl)(Cl)Cl BrC(Br)(Br)Br IC(I)I O=Cl(=O)(=O)O
    C12C3C4C1C5C2C3C45 C1C2CC12 C1C23CC12C3 C1C2CC3CC1CC(C2)C3 C1=CC=C1 C1=CC=CC=CC=C1 C1#CCCCCCC1
    c1ccc2cccc2cc1 c1ccc2cc3ccccc3cc2c1 c1cc2ccc3cccc4ccc(c1)c2c34 C1=CC12C=C2 C1CC12CC2 C=C1C=C1
    C1C2C=CC1C=C2 C1=CC2C1C=C2 C1C2C3C2C4C1C34 [OH-] [SH-] [NH2-] [C-]#N [OH3+] [NH4+] [SH3+] [PH4+]
    [CH3+] [CH3-] [BH4-] F[B-](F)(F)F F[P-](F)(F)(F)(F)F [O-]N=O [O-][N+](=O)[O-] [N-]=[N+]=[N-]
    N#C[O-] N#C[S-] [O-]C=O OC(=O)[O-] OS(=O)(=O)[O-] OP(=O)(O)[O-] [O-]Cl [O-]O N#[O+] O=[N+]=O
    C#[O+] I[I-]I [cH-]1cccc1 [cH+]1cccccc1
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Sources:
    """Geometries of drugs, monomers and oddities, in that order along each array.

    Attributes:
        drugs: The SMILES of the drugs, as ASCII.
        ends: Where the drugs, the monomers and the oddities end, in molecules.
        excluded: The `skeleton_keys` of the test sets.
    """

    drugs: np.ndarray
    numbers: np.ndarray
    positions: np.ndarray
    starts: np.ndarray
    charges: np.ndarray
    ends: np.ndarray
    excluded: np.ndarray

    @classmethod
    def load(cls, path: Path) -> "Sources":
        return cls(**np.load(path))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **asdict(self))

    def draw(self, kind: str, random: np.random.Generator) -> Molecule:
        """One geometry of a `drug`, a `monomer` or an `oddity`."""
        place = ("drug", "monomer", "oddity").index(kind)
        row = random.integers([0, *self.ends][place], self.ends[place])
        atoms = slice(self.starts[row], self.starts[row + 1])
        positions = self.positions[atoms] * POSITION_STEP
        return Molecule(self.numbers[atoms], positions, charge=int(self.charges[row]))


def gather_sources(data: Path) -> Sources:
    """From the folder of public data."""
    from molscatter.chem.embedding import embed

    excluded = {
        key
        for path in sorted((data / "transfer").glob("*.extxyz.gz"))
        for molecule in _some_of_each(path, every=6)
        for key in skeleton_keys(molecule)
    }
    drugs = _some_of_each(data / "openff_industry.extxyz.gz", every=12)
    monomers = _some_of_each(data / "monomers.extxyz.gz", every=5)
    oddities = (embed(Chem.MolFromSmiles(smiles)) for smiles in ODDITIES)
    kinds = [
        [molecule for molecule in kind if excluded.isdisjoint(skeleton_keys(molecule))]
        for kind in (drugs, monomers, oddities)
    ]
    molecules = [molecule for kind in kinds for molecule in kind]
    smiles = {Chem.CanonSmiles(text) for text in {molecule.smiles for molecule in kinds[0]}}
    positions = np.concatenate([m.positions - m.positions.mean(axis=0) for m in molecules])
    return Sources(
        drugs=np.array(sorted(smiles), "S"),
        numbers=np.concatenate([molecule.numbers for molecule in molecules]).astype(np.uint8),
        positions=np.round(positions / POSITION_STEP).astype(np.int16),
        starts=np.cumsum([0, *(len(molecule.numbers) for molecule in molecules)]),
        charges=np.array([molecule.charge for molecule in molecules], np.int8),
        ends=np.cumsum([len(kind) for kind in kinds]),
        excluded=np.array(sorted(excluded)),
    )


def skeleton_keys(structure: Structure) -> Sequence[int]:
    """The key of its graph of heavy atoms, if it is large. Tautomers and ions share it."""
    is_heavy = structure.numbers > 1
    if is_heavy.sum() <= LARGE:
        return []
    heavy = Molecule(structure.numbers[is_heavy], structure.positions[is_heavy])
    return [graph_key(heavy.numbers, find_bonds(heavy))]


def _some_of_each(path: Path, *, every: int) -> Iterator[Molecule]:
    """Each molecule's first geometry, and then one in `every`."""
    seen: dict[object, int] = {}
    text = io.StringIO(gzip.decompress(path.read_bytes()).decode())  # ASE seeks at each frame
    for place, atoms in enumerate(iread(text, format="extxyz")):
        name = atoms.info.get("molecule", place)
        seen[name] = seen.get(name, -1) + 1
        if seen[name] % every == 0:
            charge, smiles = int(atoms.info.get("charge", 0)), str(atoms.info.get("smiles", ""))
            yield Molecule(atoms.numbers, atoms.positions, charge=charge, smiles=smiles)
