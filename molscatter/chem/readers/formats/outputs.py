"""The outputs of quantum-chemistry programs, read by cclib: every geometry of every job.

cclib collects geometries, energies and gradients in separate lists, and keeps only a file's last
charge. So its parser is fed line by line, and each result goes to the geometry that came before it.
"""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.readers.formats.text import lines_of
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule

SAME_PLACE = 2e-5  # Å; the programs print five or six decimals
SAME_ENERGY = 1e-5  # hartree; a frequency job repeats the last step to its SCF's tolerance
_GEOMETRY = re.compile(
    r'(?i)(Input|Standard|Z-Matrix|Nuclear) orientation|CARTESIAN COORDINATES|Geometry ["(]'
    r"|COORDINATES OF ALL ATOMS|ATOMIC COORDINATES"
)
_NUMBER = r"(-?\d+\.\d+(?:[DE][-+]\d+)?)"


@dataclass(frozen=True)
class Program:
    """A program that cclib reads, and what cclib does not tell about its output."""

    parser: str
    """The class in `cclib.parser`."""
    banner: str
    """A regular expression that its first lines match."""
    is_in_order: bool = False
    """It prints each geometry before the results for it."""
    gradient_sign: int = 0
    """Of cclib's `grads`: 1 for a gradient, -1 for forces, 0 where that is not known."""
    total: str = "(?!)"
    """Matches the line of a final energy that cclib passes over, and captures it in hartree."""
    unconverged: str = "(?!)"
    """Matches a line that comes before an energy that is not to be trusted."""
    charge: str = "(?!)"
    multiplicity: str = "(?!)"
    """With `charge`, for where cclib misses them or gets them wrong."""


PROGRAMS = (
    Program(
        "Gaussian",
        banner=r"Entering Gaussian System|Gaussian, Inc\.",
        is_in_order=True,
        gradient_sign=-1,
        total=rf" (?:E2\(\S+\) =.* E\(\S+\) =|Counterpoise.? corrected energy =|"
        rf"ONIOM: extrapolated energy =)\s*{_NUMBER}",
        unconverged=r" >+ Convergence criterion not met",
        charge=r" Charge =\s*(-?\d+) Multiplicity(?!.*(fragment|model system))",
        multiplicity=r" Charge =.*Multiplicity =\s*(?P<value>\d+)(?!\d|.*(fragment|model system))",
    ),
    Program(
        "ORCA",
        banner=r"O   R   C   A",
        is_in_order=True,
        gradient_sign=1,
        total=rf"FINAL SINGLE POINT ENERGY\s+{_NUMBER}",
        unconverged=r".{0,40}SCF NOT CONVERGED AFTER",
    ),
    Program(
        "NWChem",
        banner=r"Northwest Computational Chemistry Package",
        is_in_order=True,
        gradient_sign=1,
        charge=r"\s+[Cc]harge\s+[:=]\s+(-?\d+)(?:\.0+)?\s*$",
        multiplicity=r"\s+(?:Spin multiplicity:|(?P<unpaired>open shells)\s+=)\s+(?P<value>\d+)",
    ),
    Program("QChem", banner=r"Welcome to Q-Chem|A Quantum Leap", is_in_order=True, gradient_sign=1),
    Program("Psi4", r"Psi4: An Open-Source", is_in_order=True, gradient_sign=1),
    Program("GAMESS", banner=r"GAMESS VERSION|Firefly \(PC GAMESS\)"),
    Program("ADF", banner=r"Amsterdam Density Functional"),
    Program("DALTON", banner=r"Dalton - An Electronic Structure Program"),
    Program("Jaguar", banner=r"Jaguar version"),
    Program("Molcas", banner=r"(?i)\b(open)?molcas\b"),
    Program("Molpro", banner=r"PROGRAM SYSTEM MOLPRO"),
    Program("Turbomole", banner=r"TURBOMOLE (V|rev)"),
)
CHECKPOINT = Program("FChk", banner="", gradient_sign=1)


@dataclass
class _Step:
    """A geometry in one electronic state, with what was computed for it."""

    numbers: NDArray[np.int64]
    positions: NDArray[np.float64]
    has_gradient_axes: bool = True
    state: dict[str, str] = field(default_factory=dict)
    scf: float | None = None
    energy: float | None = None
    """With `scf`, in hartree. It is that of the highest level."""
    gradient: NDArray[np.float64] | None = None
    is_converged: bool = True
    left_out: tuple[str, ...] = ()

    def is_at(self, other: "_Step") -> bool:
        if not np.array_equal(self.numbers, other.numbers):
            return False
        return bool(np.abs(self.positions - other.positions).max(initial=0) < SAME_PLACE)


def program_of(head: list[str], suffix: str) -> Program | None:
    """The program that wrote a file with these first lines and this suffix, if cclib reads it."""
    if suffix in (".fchk", ".fch"):
        return CHECKPOINT
    text = "".join(head)
    return next((program for program in PROGRAMS if re.search(program.banner, text)), None)


def read_output(file: Path, program: Program) -> Iterator[Entry]:
    """Each geometry with its energy and forces. A job that repeats the last step adds nothing."""
    import cclib.parser

    parser = getattr(cclib.parser, program.parser)(io.StringIO(), loglevel=logging.CRITICAL + 1)
    follower, lines, failure = _Follower(program, parser), _Lines(lines_of(file)), ""
    parser.inputfile, parser.fupdate, parser.cupdate = lines, 0, 0
    parser.before_parsing()
    try:
        with warnings.catch_warnings(action="ignore"):
            for line in lines:
                _extract(parser, lines, line)
                follower.follow(lines.take())
    except StopIteration:
        failure = "it is cut short"
    except cclib.parser.logfileparser.StopParsing:
        pass
    except MolscatterError as error:
        failure = str(error)
    try:
        steps = follower.finish()
    except (ValueError, TypeError, IndexError):
        raise MolscatterError(
            "cclib's lists of its atoms and results do not fit together"
        ) from None
    for index, step in enumerate(steps, 1):
        yield Entry(f"geometry {index}", "", partial(_draft, step))
    if failure:
        raise MolscatterError(failure)


def _extract(parser: Any, lines: "_Lines", line: str) -> None:
    """Lets cclib read the section that starts at `line`.

    It fails on many a table that is of no use here. Only a geometry must not be passed over, since
    the results after it would go to the one before.
    """
    from cclib.parser.logfileparser import StopParsing

    number = lines.number
    try:
        parser.extract(lines, line)
    except (StopIteration, StopParsing, MolscatterError, OSError, EOFError):
        raise
    except Exception as error:  # cclib's parsers raise whatever they run into
        if any(map(_GEOMETRY.search, lines.taken)):
            cause = f"{type(error).__name__}: {error}"[:200]
            raise MolscatterError(
                f"cclib cannot read the part at line {number} ({cause})"
            ) from None


class _Lines:
    """A file's lines as cclib's parsers take them. It remembers those that they have taken."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines, self.taken = lines, list[str]()
        self.number, self.last_line, self.filenames = 0, "", ["output"]

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.last_line = next(self._lines)
        self.number += 1
        if len(self.taken) < 10_000:
            self.taken.append(self.last_line)
        return self.last_line

    next = readline = __next__

    def take(self) -> list[str]:
        taken, self.taken = self.taken, []
        return taken


class _Follower:
    """Sorts what a cclib parser has just read into steps."""

    def __init__(self, program: Program, parser: Any) -> None:
        self.program, self.results = program, vars(parser)
        self.steps: list[_Step] = []
        self.seen: dict[str, int] = {}
        self.state: dict[str, str] = {}
        self.latest: dict[str, tuple[int, float]] = {}
        self.is_converged = True
        self.is_excited = self.is_in_parts = self.awaits_turn = False
        patterns = program.total, program.unconverged, program.charge, program.multiplicity
        self.total, self.unconverged, self.charge, self.multiplicity = map(re.compile, patterns)

    def follow(self, lines: list[str]) -> None:
        """Called after each section, with its lines."""
        if not self.program.is_in_order:
            return
        for line in lines:
            self._read_before_results(line)
        self._follow_geometries()
        energies, gradients = self._new("scfenergies"), self._new("grads")
        corrected = self._correlated_energy()
        if not self.steps:
            return
        if self.is_in_parts:  # the energy of a fragment is not the molecule's
            self.steps[-1].left_out = ("the energies of its fragments",)
            energies, corrected = [], None
        for energy in energies:
            step = self._open_result()
            step.scf = step.energy = _hartrees(energy)
        for match in filter(None, map(self.total.match, lines)):
            corrected = to_number(match[1])
        if corrected is not None:
            is_same = self.steps[-1].state == self._state() and self.steps[-1].energy is not None
            step = self.steps[-1] if is_same else self._open_result()
            step.energy = corrected
        for gradient in gradients:
            self._take_gradient(self.steps[-1], gradient)

    def finish(self) -> list[_Step]:
        """All steps, once the file has been read."""
        if not self.program.is_in_order:
            self._pair_by_count()
        steps = _distinct(self.steps)
        last = self._state()
        if any(step.state not in ({}, last) for step in steps):
            # Only an energy tells which of the file's charges and spins a geometry has.
            known = [step for step in steps if step.state]
            if len(known) < len(steps):
                known[-1].left_out += ("its geometries that have no energy",)
            steps = known
        for step in steps:
            step.state = step.state or last
        others = ("etenergies", "vibfreqs", "enthalpy", "moments", "atomcharges", "moenergies")
        if steps and any(name in self.results for name in others):
            steps[-1].left_out += ("its results other than energies and forces",)
        return steps

    def _read_before_results(self, line: str) -> None:
        if match := self.charge.match(line):
            self.state["charge"] = match[1]
        if match := self.multiplicity.match(line):
            is_unpaired = bool(match.groupdict().get("unpaired"))
            self.state["multiplicity"] = str(int(match["value"]) + (1 if is_unpaired else 0))
        elif self.unconverged.match(line):
            self.is_converged = False
        elif match := re.match(r"  (alpha|beta ) electrons =\s+(\d+)", line):  # NWChem's UHF
            self.seen[match[1]] = int(match[2])
            unpaired = self.seen.get("alpha", 0) - self.seen.get("beta ", 0)
            self.state["multiplicity"] = str(abs(unpaired) + 1)
        elif "NWChem Input Module" in line:  # cclib would skip all energies after an optimization
            self.results["linesearch"] = False
        elif line.startswith((" Total Energy, E(TD-", " Total Energy, E(CIS")):
            self.is_excited = True
        elif line.startswith(" Counterpoise: doing"):
            self.is_in_parts = "fragment" in line

    def _correlated_energy(self) -> float | None:
        """A new Møller-Plesset or coupled-cluster energy, in hartree."""
        energy = self.results.pop("ccenergy", None)  # Gaussian's, until the file's end
        for name in ("mpenergies", "ccenergies"):  # cclib raises the order of the last in place
            values = np.ravel(self.results[name][-1]) if self.results.get(name) else np.empty(0)
            if len(values) and self.latest.get(name) != (len(self.results[name]), values[-1]):
                self.latest[name] = len(self.results[name]), values[-1]
                energy = _hartrees(values[-1])
        return energy

    def _follow_geometries(self) -> None:
        # Gaussian prints a geometry as given, to which its forces refer, and then turned.
        for positions in self._new("inputcoords"):
            self._open_geometry(positions)
            self.awaits_turn = True
        for positions in self._new("atomcoords"):
            if not (self.awaits_turn and self.steps[-1].energy is None):
                is_turned = self.program.parser == "Gaussian"
                self._open_geometry(positions, has_gradient_axes=not is_turned)
            self.awaits_turn = False

    def _open_geometry(self, positions: Any, *, has_gradient_axes: bool = True) -> None:
        try:
            numbers = np.array(self.results["atomnos"], np.int64)
            self.steps.append(_Step(numbers, np.array(positions, float), has_gradient_axes))
        except (KeyError, ValueError, OverflowError):
            raise MolscatterError(f"its geometry {len(self.steps) + 1} is damaged") from None
        self.is_excited = self.is_in_parts = False

    def _open_result(self) -> _Step:
        """The step that a new energy belongs to: a further job may use the same geometry."""
        last = self.steps[-1]
        if last.energy is not None:
            self.steps.append(_Step(last.numbers, last.positions, last.has_gradient_axes))
        self.steps[-1].state, self.steps[-1].is_converged = self._state(), self.is_converged
        self.is_converged = True
        return self.steps[-1]

    def _take_gradient(self, step: _Step, gradient: Any) -> None:
        if not step.has_gradient_axes:
            step.left_out += (
                "its forces, as the file does not print the axes that they refer to; "
                "run Gaussian with NoSymm or IOp(2/9=2000)",
            )
        elif self.is_excited:
            step.left_out += ("its forces, which are those of an excited state",)
        elif (
            step.state not in ({}, self._state())
            or not self.program.gradient_sign
            or np.shape(gradient) != step.positions.shape
        ):
            step.left_out += ("its gradient",)
        else:
            step.gradient = self.program.gradient_sign * np.array(gradient, float)

    def _pair_by_count(self) -> None:
        """Without the order to go by, results count only where there is one for each geometry."""
        if "atomnos" not in self.results:
            return
        geometries = np.asarray(self.results.get("atomcoords", []), float)
        for positions in geometries.reshape(-1, len(self.results["atomnos"]), 3):
            self._open_geometry(positions)
        for name in ("scfenergies", "mpenergies", "ccenergies"):
            energies = self.results.get(name, [])
            if len(energies) == len(self.steps):
                for step, energy in zip(self.steps, energies, strict=True):
                    step.energy = _hartrees(np.ravel(energy)[-1])
                    step.scf = step.energy if name == "scfenergies" else step.scf
            elif len(energies) and self.steps:
                self.steps[-1].left_out += (f"its {name}, which are not one for each geometry",)
        if "grads" in self.results and len(self.steps) == 1:
            self._take_gradient(self.steps[0], np.reshape(self.results["grads"], (-1, 3)))
        elif "grads" in self.results and self.steps:
            self.steps[-1].left_out += ("its gradients",)

    def _state(self) -> dict[str, str]:
        names = {"charge": "charge", "mult": "multiplicity"}
        found = {
            key: str(self.results[name]) for name, key in names.items() if name in self.results
        }
        return found | self.state

    def _new(self, name: str) -> list[Any]:
        values, start = self.results.get(name, ()), self.seen.get(name, 0)
        if len(values) == start:
            return []
        self.seen[name] = len(values)
        return list(values[start:])


def _hartrees(value: float) -> float:
    """cclib 1.8 hands out eV, by a constant of its own."""
    from cclib.parser.utils import convertor

    return float(convertor(value, "eV", "hartree"))


def _distinct(steps: list[_Step]) -> list[_Step]:
    kept: list[_Step] = []
    for step in steps:
        last = kept[-1] if kept else None
        if last is None or step.positions.shape != last.positions.shape or not step.is_at(last):
            kept.append(step)
        elif last.energy is None:
            kept[-1] = replace(step, left_out=last.left_out + step.left_out)
        elif step.energy is None or (
            step.state == last.state and abs(step.energy - last.energy) < SAME_ENERGY
        ):
            last.gradient = last.gradient if last.gradient is not None else step.gradient
            last.left_out += step.left_out
        else:
            kept.append(step)
    return kept


def _draft(step: _Step) -> Draft:
    if step.positions.shape != (len(step.numbers), 3):
        raise MolscatterError("its coordinates do not fit its list of atoms")
    fields = step.state | {"length_unit": "angstrom"}
    draft = Draft(Molecule(step.numbers, step.positions), fields=fields, has_all_atoms=True)
    if not step.is_converged:
        draft.leave_out("the energy and forces of a step whose SCF did not converge")
    elif step.energy is None:
        draft.value_notes.append("cclib finds no energy for a geometry")
    else:
        fields |= {"energy": repr(step.energy), "energy_unit": "energy=hartree"}
        if step.scf is not None and abs(step.scf - step.energy) > SAME_ENERGY:
            fields |= {"scf_energy": repr(step.scf), "scf_energy_unit": "hartree"}
        if step.gradient is not None:
            draft.vectors = {"forces": -step.gradient}
            fields["forces_unit"] = "hartree/bohr"
    for what in dict.fromkeys(step.left_out):
        draft.leave_out(what)
    return draft
