"""Imitations of programs' outputs, with invented numbers."""

import pytest

HARTREE, BOHR = 627.509474, 0.52917721
RULE = " " + "-" * 69 + "\n"


def orientation(kind, axis, length, element=9):
    end = [length * (axis == name) for name in "xyz"]
    atoms = [(1, element, 0, 0, 0, 0), (2, 1, 0, *end)]
    rows = "".join("{:7d}{:11d}{:12d}{:16.6f}{:12.6f}{:12.6f}\n".format(*atom) for atom in atoms)
    return f"{'':25}{kind} orientation:\n{RULE} Center\n Number\n{RULE}{rows}{RULE}"


def job(charge, multiplicity):
    return f" Entering Gaussian System\n Charge = {charge:2d} Multiplicity = {multiplicity}\n"


def scf(energy):
    return f" SCF Done:  E(RB3LYP) =  {energy:.6f}     A.U. after    9 cycles\n"


FORCES = (
    f"{RULE} Center     Atomic                   Forces (Hartrees/Bohr)\n"
    f" Number     Number              X              Y              Z\n{RULE}"
    "      1        9           0.010000000    0.000000000    0.000000000\n"
    f"      2        1          -0.010000000    0.000000000    0.000000000\n{RULE}"
)


def summary(records):
    assert [record.error for record in records] == [""] * len(records)
    return [
        (m.formula, m.charge, m.multiplicity, round(m.properties.get("energy", 0) / HARTREE, 4))
        for m in (record.molecule for record in records)
    ]


def test_gaussian_gives_every_step_of_every_job(read):
    steps = [orientation("Input", "x", r) + orientation("Standard", "z", r) for r in (0.9, 0.92)]
    optimization = steps[0] + scf(-100.1) + FORCES + steps[1] + scf(-100.2) + FORCES + steps[1]
    frequencies = job(0, 1) + steps[1] + scf(-100.2)
    other = job(1, 2) + orientation("Standard", "z", 1.3, element=17) + scf(-460.3) + FORCES
    records = read("a.log", job(0, 1) + optimization + frequencies + other)
    assert summary(records) == [("HF", 0, 1, -100.1), ("HF", 0, 1, -100.2), ("HCl", 1, 2, -460.3)]
    first, _, turned = records
    assert first.molecule.positions[1].tolist() == [0.9, 0, 0]
    assert first.molecule.forces["forces"][0] == pytest.approx([0.01 * HARTREE / BOHR, 0, 0])
    assert not turned.molecule.forces
    assert any("axes" in note for note in turned.value_notes)


@pytest.mark.parametrize(
    ("results", "energy"),
    [
        (scf(-100.1) + " E2(B2PLYP) =    -0.1D+00 E(B2PLYP) =    -0.1002D+03\n", -100.2),
        (scf(-100.1) + " E2 =    -0.2000000000D+00 EUMP2 =    -0.10030000000000D+03\n", -100.3),
        (scf(-100.1) + " Counterpoise: doing DCBS calculation for fragment 1\n" + scf(-99), -100.1),
        (" >>>>>>>>>> Convergence criterion not met.\n" + scf(-100.1), 0),
    ],
)
def test_the_energy_is_the_molecules_final_one(read, results, energy):
    text = job(0, 1) + orientation("Input", "x", 0.92) + results
    assert summary(read("a.log", text)) == [("HF", 0, 1, energy)]


def test_an_orca_scan_with_a_gradient_and_a_cut(read):
    def step(length, energy):
        return (
            f"CARTESIAN COORDINATES (ANGSTROEM)\n{RULE}  H 0.0 0.0 0.0\n  F 0.0 0.0 {length}\n\n"
            " Total Charge           Charge          ....    1\n"
            " Multiplicity           Mult            ....    2\n"
            f"FINAL SINGLE POINT ENERGY      {energy}\n"
        )

    gradient = f"CARTESIAN GRADIENT\n{RULE}\n 1 H : 0.0 0.0 0.01\n 2 F : 0.0 0.0 -0.01\n\n"
    text = "* O   R   C   A *\n" + step(0.9, -99.1) + step(1.0, -99.2) + gradient + step(1, 0)[:120]
    *good, cut = read("a.out", text)
    assert summary(good) == [("HF", 1, 2, -99.1), ("HF", 1, 2, -99.2)]
    assert good[1].molecule.forces["forces"][0, 2] == pytest.approx(-0.01 * HARTREE / BOHR)
    assert "cut short" in cut.error


def test_nwchem_tasks_on_one_geometry_keep_their_own_charges(read):
    def task(charge, multiplicity, energy):
        state = f"   Charge           :     {charge}\n   Spin multiplicity:     {multiplicity}\n"
        return f" NWChem Input Module\n{state}\n   Total DFT energy = {energy}\n"

    geometry = (
        f' Geometry "geometry" -> ""\n{RULE}\n Output coordinates in angstroms\n\n  No. Tag\n{RULE}'
        " 1 O 8.0 0.0 0.0 0.0\n 2 H 1.0 0.0 0.0 0.97\n\n"
    )
    text = " Northwest Computational Chemistry Package (NWChem) 7.0.0\n" + geometry
    records = read("a.nwo", text + task(-1, 1, -75.7) + task(0, 2, -75.6))
    assert summary(records) == [("HO", -1, 1, -75.7), ("HO", 0, 2, -75.6)]


def test_a_gaussian_input_with_fragments(one):
    atoms = "Na(Fragment=1) 0. 0. 0.\nO(Fragment=2) 0. 0. 2.2\nH(Fragment=2) 0. 0. 3.2\n"
    found = one("a.gjf", f"# hf/sto-3g counterpoise=2\n\ntitle\n\n1,2 1,1 0,2\n{atoms}\n")
    assert (found.formula, found.charge, found.multiplicity) == ("HNaO", 1, 2)
