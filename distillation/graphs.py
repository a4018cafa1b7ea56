"""Random bond graphs, as varied as the molecules that people draw."""

from collections.abc import Iterator, Sequence
from random import Random

from rdkit import Chem

from molscatter.chem.generation.graphs import distinct_smiles

ELEMENTS = ("B", "C", "N", "O", "F", "Si", "P", "S", "Cl", "Br", "I")
ELEMENT_SETS = (
    ("C",),
    *[("C", "N", "O")] * 3,
    ("C", "N", "O", "F"),
    ("C", "N", "O", "S"),
    ELEMENTS,
)

# Each is bonded through its first atom. They add what drugs seldom have.
SUBSTITUENTS = """
    C C C CC C(C)C C(C)(C)C CCCC C1CC1 C1CCC1 C1CCCC1 C1CCCCC1 C=C C#C C=C=C C=CC=C c1ccccc1
    c1ccncc1 c1ccco1 c1cccs1 F F Cl Cl Br Br I I I O O OC OO N N NC N(C)C NN NO S SC SS SSC
    C=O C(C)=O C(=O)O C(=O)OC OC(C)=O C(N)=O C(=O)NC NC(C)=O NC(N)=O C(=O)Cl C(N)=S C(N)=N
    NC(N)=N C(=O)[O-] C(N)C(=O)O C([NH3+])C(=O)[O-] NC(=O)CNC(C)=O C#N [N+]#[C-] N=C=O N=C=S
    N=[N+]=[N-] C=[N+]=[N-] N=NC N=O C=NO C=NN C=N [N+](=O)[O-] [N+](=O)[O-] O[N+](=O)[O-] ON=O
    [N+](C)(C)C [N+](C)(C)[O-] C(F)(F)F C(F)F C(Cl)(Cl)Cl C(Br)Br CI OC(F)(F)F S(C)=O S(C)(=O)=O
    S(N)(=O)=O S(=O)(=O)O S(=O)(=O)F S(=O)(=O)Cl OS(=O)(=O)O NS(C)(=O)=O [S+](C)C S(C)(=N)=O
    P PC P(C)C P(C)(C)=O P(=O)(O)O P(=O)(O)O OP(=O)(O)O OP(=O)(OC)OC OP(=S)(OC)OC OP(OC)OC
    P(=O)(N)N P(Cl)Cl [P+](C)(C)C OP(=O)(O)OP(=O)(O)O B B(C)C B(O)O B(O)O B(OC)OC B1OCCO1
    B1OC(C)(C)C(C)(C)O1 B(F)F [B-](F)(F)F B(N)N [SiH3] [Si](C)(C)C [Si](C)(C)C O[Si](C)(C)C
    [Si](O)(O)O [Si](OC)(OC)OC [Si](Cl)(Cl)Cl [Si](C)(C)F [SiH2][SiH3] C1CO1 C1CN1 C1COC1
    C1OC(CO)C(O)C1O C12CC(C1)C2 C(O)CO
""".split()  # noqa: SIM905
SWAPS = {5: (6,), 6: (7, 7, 7, 8, 8, 14, 16, 5, 15), 7: (6, 6, 8, 15, 5, 16), 8: (16, 7, 6, 9)}
SWAPS |= dict.fromkeys((9, 17, 35, 53), (9, 17, 35, 53, 53)) | {14: (6,), 15: (7,), 16: (8, 14)}

CUTTABLE = Chem.MolFromSmarts("[!D1;+0,N]-!@[!D1;+0,N]")
# A site, the change of its charge and of its hydrogens, and how often it is chosen.
ION_SITES = [
    ("[NX3;+0;!$(N-[a,$(*=*)])]", 1, 1, 8.0),
    ("[$([#7X2;+0])]", 1, 1, 5.0),
    ("[O,S,P,N;+0;X1,X2,X3]", 1, 1, 0.7),
    ("[CX4;!H0]", 1, -1, 0.15),
    ("[OH;$(O[C,S,P]=O)]", -1, -1, 20.0),
    ("[$([OH]a),SH,nH,$([NH]S=O)]", -1, -1, 3.0),
    ("[O,N;+0;!H0]", -1, -1, 0.7),
    ("[C;!H0;$(C#*),$(CC=O),$(CC#N)]", -1, -1, 0.3),
]
_ION_QUERIES = [(Chem.MolFromSmarts(site), *rest) for site, *rest in ION_SITES]


class Graphs:
    """Seeded draws. Each is a SMILES string.

    Args:
        drugs: The SMILES of the drug-like molecules that fragments are cut from.
        seed: It fixes all the draws.
    """

    def __init__(self, drugs: Sequence[str], seed: int) -> None:
        self.drugs = drugs
        self.random = Random(seed)
        self._streams: dict[tuple[tuple[str, ...], int], Iterator[str]] = {}

    def generated(self, most: int) -> str:
        """From the product's generator, with up to `most` heavy atoms, and then perhaps changed."""
        key = self.random.choice(ELEMENT_SETS), most
        smiles = next(self._streams.get(key, iter(())), None)
        if smiles is None:
            seed = self.random.getrandbits(31)
            self._streams[key] = distinct_smiles(key[0], range(1, most + 1), seed)
            smiles = next(self._streams[key])
        return self._varied(Chem.MolFromSmiles(smiles), changes=(0, 0, 0, 1, 1, 2))

    def fragment(self, most: int) -> str:
        """A piece of a drug with up to `most` heavy atoms, and then perhaps changed."""
        while True:
            drug = Chem.MolFromSmiles(self.random.choice(self.drugs))
            share = self.random.uniform(0.05, 0.6) if most > 10 else 0.8
            pairs = [p for p in drug.GetSubstructMatches(CUTTABLE) if self.random.random() < share]
            if not pairs:
                continue
            cuts = [drug.GetBondBetweenAtoms(*pair).GetIdx() for pair in pairs]
            pieces = Chem.MolToSmiles(
                Chem.FragmentOnBonds(drug, cuts, dummyLabels=[(0, 0)] * len(cuts))
            )
            capped = map(Chem.MolFromSmiles, pieces.replace("*", "[H]").split("."))
            fitting = [piece for piece in capped if piece and piece.GetNumHeavyAtoms() <= most]
            if fitting:
                weights = [piece.GetNumHeavyAtoms() for piece in fitting]
                return self._varied(
                    self.random.choices(fitting, weights)[0], changes=(0, 1, 1, 2, 3)
                )

    def _varied(self, graph: Chem.Mol, *, changes: Sequence[int]) -> str:
        Chem.RemoveStereochemistry(graph)
        steps = self.random.choices([self._swap, self._substitute], k=self.random.choice(changes))
        steps += [self._ionize] * self.random.choices([0, 1, 2], [0.86, 0.115, 0.025])[0]
        for step in steps:
            changed = step(Chem.RWMol(graph))
            is_valid = not Chem.SanitizeMol(changed, catchErrors=True)
            if is_valid and not any(atom.GetNumRadicalElectrons() for atom in changed.GetAtoms()):
                graph = changed
        return Chem.MolToSmiles(graph)

    def _swap(self, graph: Chem.RWMol) -> Chem.Mol:
        """Another element in one atom's place."""
        Chem.Kekulize(graph, clearAromaticFlags=True)
        atom = graph.GetAtomWithIdx(self.random.randrange(graph.GetNumAtoms()))
        if not atom.GetFormalCharge():
            atom.SetAtomicNum(self.random.choice(SWAPS[atom.GetAtomicNum()]))
            atom.SetNumExplicitHs(0)
            atom.SetNoImplicit(False)
        return graph

    def _substitute(self, graph: Chem.RWMol) -> Chem.Mol:
        """A substituent in one hydrogen's place, mostly on carbon."""
        sites = [atom for atom in graph.GetAtoms() if atom.GetTotalNumHs()]
        if sites:
            weights = [1.0 if atom.GetAtomicNum() == 6 else 0.3 for atom in sites]
            (site,) = self.random.choices(sites, weights)
            site.SetNumExplicitHs(max(site.GetNumExplicitHs() - 1, 0))
            ends = site.GetIdx(), graph.GetNumAtoms()
            substituent = Chem.MolFromSmiles("*" + self.random.choice(SUBSTITUENTS))
            graph.InsertMol(substituent)
            graph.AddBond(ends[0], ends[1] + 1, Chem.BondType.SINGLE)
            graph.RemoveAtom(ends[1])
        return graph

    def _ionize(self, graph: Chem.RWMol) -> Chem.Mol:
        options = [(graph.GetSubstructMatches(query), *rest) for query, *rest in _ION_QUERIES]
        options = [option for option in options if option[0]]
        if options:
            weights = [option[-1] for option in options]
            ((sites, charge, hydrogens, _),) = self.random.choices(options, weights)
            atom = graph.GetAtomWithIdx(self.random.choice(sites)[0])
            atom.SetNumExplicitHs(atom.GetTotalNumHs() + hydrogens)
            atom.SetNoImplicit(True)
            atom.SetFormalCharge(atom.GetFormalCharge() + charge)
        return graph
