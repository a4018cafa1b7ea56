"""Which bond graphs are chemically sensible."""

from rdkit import Chem

VALENCES = {
    "B": 3,
    "C": 4,
    "N": 3,
    "O": 2,
    "F": 1,
    "Si": 4,
    "P": 3,
    "S": 2,
    "Cl": 1,
    "Br": 1,
    "I": 1,
}

_NOS = "[#7,#8,#16]"
_HALOGEN = "F,Cl,Br,I"

# No further atom mends these, so enumeration does not build on a graph that has one.
_BEYOND_REPAIR = {
    "peroxide or sulfenate": "[#8]~[#8,#16]",
    "halogen on a heteroatom": f"[{_HALOGEN}]~[#7,#8,#16,{_HALOGEN}]",
    "long chain of heteroatoms": "~".join([_NOS] * 5),
    "branched chain of heteroatoms": f"{_NOS}(~{_NOS})(~{_NOS})~{_NOS}",
    "multiple bond on boron, silicon or phosphorus": "[#5,#14,#15]!-*",
    "boron, silicon or phosphorus in a strained ring": "[#5,#14,#15;x3,x4,r3]",
    "sulfur doubly bound to a heteroatom": "S=[!#6]",
    "cumulene": "*=*=*=*",
    "ynol or ynamine": f"{_NOS}C#C",
    "linear atom in a ring": "[R;$(*#*),$(*(=*)=*)]",
    "bond between heteroatoms in a three-ring": "[!#6]1~[!#6]~*~1",
    "bond between heteroatoms in a four-ring": "[!#6]1~[!#6]~*~*~1",
    "unsaturated three-ring heterocycle": "[!#6]1~*~[$(*=*)]~1",
    "three-ring of unsaturated atoms": "[$(*=*)]1~[$(*=*)]~[$(*=*)]~1",
    "cyclobutadiene": "*1=*~*=*~1",
    "double bond where a small ring is fused": "[x3;r3,r4]=*",
    "fused three-rings": "*12~*~*~1~*~2",
    "propellane or fenestrane": "[x4;!R1;!R2]",
}
_UNSTABLE = {
    "enol or imidic acid": "[C,N]=C[OH,SH]",
    "hydrate, hemiacetal or hemiaminal": f"[CX4]([OH,SH,NH2])[#7,#8,#16,{_HALOGEN}]",
    "three heteroatoms in a row outside an aromatic ring": f"{_NOS}!:{_NOS}~{_NOS}",
    "nitrosamine, nitrite or triazene": "[NH,O]=N[!#6]",
    "acyl nitroso or acyl diazene": "[NH,O]=NC=,#[N,O]",
    "heteroatom on a cumulated double bond": "*=C=*-[#7,#8,#16]",
    "two lone-pair donors side by side in a ring": "[o,s]:[o,s,nX3]",
    "double bond at a bridgehead": "[x3;$(*=*),a;!$(*@[x3,x4])]",
    "flat atom in a cage": "[x3;!R1;!R2;$(*=*),a]",
    "small ring in an aromatic system": "[a;r3,r4]",
}


def _any_of(patterns: dict[str, str]) -> Chem.Mol:
    return Chem.MolFromSmarts("[" + ",".join(f"$({p})" for p in patterns.values()) + "]")


_BEYOND_REPAIR_QUERY, _UNSTABLE_QUERY = _any_of(_BEYOND_REPAIR), _any_of(_UNSTABLE)


def is_viable(graph: Chem.Mol) -> bool:
    """Whether `graph` could be a part of a sensible molecule."""
    return not graph.HasSubstructMatch(_BEYOND_REPAIR_QUERY)


def is_sensible(graph: Chem.Mol) -> bool:
    return is_viable(graph) and not graph.HasSubstructMatch(_UNSTABLE_QUERY)
