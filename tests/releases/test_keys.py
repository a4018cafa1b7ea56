"""Stores hold these keys. If one changes, users' labels or features are computed again."""

from dataclasses import dataclass

import pytest

from molscatter.chem.dft import Method
from molscatter.chem.generation.space import Space
from molscatter.features.presets import PRESETS, descriptor_from
from molscatter.settings import added_field

METHODS = {
    ("pbe0", "def2-svp"): "99bd4094d044",
    ("pbe", "sto-3g"): "1163455581fb",
    ("b3lyp", "def2-TZVP"): "f2867a39de9d",
    ("wb97x", "6-31g*"): "3192d1630c45",
    ("b3lyp-d3bj", "def2-svp"): "55ef18e57148",
    ("hf", "cc-pvdz"): "78298bf58ae6",
}
PRESET_KEYS = {
    "readout": "34931b236690",
    "kymatio-qm7": "c19e84fd3874",
    "elements": "0bd272e835b9",
    "promolecular": "097c3bc5ca7d",
    "learned": "d69d254f2237",
    "scf": "284854b8046e",
    "planar": "0b149586510e",
    "planar-order-1": "06efdcdc0dba",
    "order-1": "1e490591c6cc",
    "fourier": "2802b1d956b7",
    "coulomb": "af51959eec49",
    "coulomb-random": "193fbdaad645",
    "soap": "8aebfa15d6de",
}


@pytest.mark.parametrize("names", METHODS, ids="/".join)
def test_methods_keep_their_keys(names):
    assert Method(*names).key == METHODS[names]


def test_spaces_keep_their_keys():
    assert Space().key == "c854e6bdb57f"
    assert Space(("C", "O", "F"), 2, 7, 3, 2, 5, 500).key == "8d3af793b70d"


@pytest.mark.parametrize("name", PRESET_KEYS)
def test_presets_keep_their_keys(name):
    assert PRESETS[name].key == PRESET_KEYS[name]
    assert descriptor_from(PRESETS[name].describe()) == PRESETS[name]


def test_a_new_name_or_an_added_field_changes_no_key():
    @dataclass(frozen=True)
    class Renamed(Space):
        charged: bool = added_field(False)

    assert Renamed().key == Space().key != Renamed(charged=True).key
    assert Renamed.from_description(Space(seed=4).describe()) == Renamed(seed=4)
