"""Feeds damaged files to the readers, and reports tracebacks, slow reads and the peak memory.

    python benchmarks/fuzz_readers.py .xyz FOLDER... [--seconds 600]

The folders' files with that suffix are the seeds. Each input that fails is kept in `fuzz-failures`.
"""

import argparse
import faulthandler
import random
import re
import resource
import time
import traceback
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from molscatter.chem.readers import Units, read_records

SLOW = 20  # seconds of CPU for one small file
LARGE = 200  # MB that one small file may add to the peak
SEED_BYTES = 6000
WORDS = [
    *b"nan inf -inf 1e308 -1e400 1e-400 99999999999999999999 0 -1 4999 0.0 ******* 1,5 1_0".split(),
    *b"\" ' \\ = , ; | : # * > < [ { ( $$$$ @<TRIPOS>ATOM @<TRIPOS>BOND END MODEL CRYST1".split(),
    *b'charge=1 spin=3 q=1 units=au energy=1 Lattice="9 pbc=T smiles=C[ Properties=a:R:3'.split(),
    *b"smiles H C CA Og Xx [H] [Fe+9] @@ %99 exported_by=molscatter molscatter_columns=:".split(),
    *(text.encode() for text in ("\n", "\r", "\t", " ", "\0", "²", "٣", "−", "\ufeff", "M  END")),
    b"\xff\xfe",
]
DECLARATIONS = [
    Units(),
    Units(),
    Units.declared(["hartree"], "bohr"),
    Units.declared(["forces=au"], keys=["gap=energy:eV", "name=smiles"]),
]


def damaged(data: bytes, seeds: list[bytes], draw: random.Random) -> bytes:
    for _ in range(draw.choice([1, 1, 2, 3, 8])):
        parts = re.split(draw.choice([rb"(\n)", rb"([\s,;=:]+)", rb"([\s,;=:]+)", rb"(.)"]), data)
        place, other = draw.randrange(len(parts)), draw.randrange(len(parts))
        word, seed = draw.choice(WORDS), draw.choice(seeds)
        parts[place] = draw.choice(
            [
                b"",
                word,
                word.rjust(len(parts[place])),  # for formats with fixed columns
                parts[place] + word,
                parts[other],
                draw.randbytes(2),
                seed[draw.randrange(len(seed)) :][:200],
                draw.choice([word, parts[place][:1000]]) * draw.choice([2, 2, 30, 30, 3000]),
            ]
        )
        data = b"".join(parts)[:300_000] or word
    return data


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suffix")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=600, help="of CPU")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pattern = f"*{arguments.suffix[1:]}"  # so that .xyz takes .extxyz too
    files = sorted(file for folder in arguments.folders for file in folder.glob(pattern))
    seeds = [file.read_bytes()[:SEED_BYTES] for file in files]
    draw, failures, runs, slowest = random.Random(arguments.seed), set(), 0, 0.0
    warnings.simplefilter("error", RuntimeWarning)
    with TemporaryDirectory() as folder:
        path = Path(folder, f"input{arguments.suffix}")
        while time.process_time() < arguments.seconds:
            path.write_bytes(damaged(draw.choice(seeds), seeds, draw))
            faulthandler.dump_traceback_later(30 * SLOW, exit=True)  # a hang leaves its input
            start, before, cause = time.process_time(), peak_megabytes(), ""
            try:
                units, add_hydrogens = draw.choice(DECLARATIONS), draw.random() < 0.2
                for _ in read_records([path], units=units, add_hydrogens=add_hydrogens):
                    pass
            except Exception:
                cause = traceback.format_exc(limit=-3)
            runs, seconds = runs + 1, time.process_time() - start
            slowest = max(slowest, seconds)
            cause = cause or (f"slow: {seconds:.0f} s\n" if seconds > SLOW else "")
            if not cause and peak_megabytes() > before + LARGE:
                cause = f"large: {peak_megabytes():.0f} MB, with {units}, {add_hydrogens=}\n"
            kind = tuple(cause.splitlines()[:-1]) or cause
            if cause and kind not in failures:
                failures.add(kind)
                kept = Path("fuzz-failures", f"{runs}{arguments.suffix}")
                kept.parent.mkdir(exist_ok=True)
                kept.write_bytes(path.read_bytes())
                print(kept, cause, flush=True)
    print(
        f"{arguments.suffix}: {runs} inputs in {time.process_time():.0f} s of CPU, "
        f"{len(failures)} failures, the slowest {slowest:.1f} s, at most {peak_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    main()
