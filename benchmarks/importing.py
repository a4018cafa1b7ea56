"""Time `molscatter add` beside ASE's reader, which only parses.

python benchmarks/importing.py qm9_train_10k.extxyz.gz qm9_train_90k.extxyz.gz --copies 10
"""

import argparse
import gzip
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io


def shifted_copies(files: list[Path], copies: int, out: Path) -> None:
    """Each copy is moved along x, so that the store takes its molecules for new ones."""
    with out.open("w") as target:
        for copy in range(copies):
            for file in files:
                with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as lines:
                    for line in lines:
                        words = line.split()
                        if copy and len(words) == 4 and "=" not in line:
                            line = (
                                f"{words[0]} {float(words[1]) + copy:.5f} {words[2]} {words[3]}\n"
                            )
                        target.write(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="extended XYZ")
    parser.add_argument("--copies", type=int, default=1, help="also time this many times as much")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        data = Path(folder, "data.extxyz")
        for copies in sorted({1, arguments.copies}):
            shifted_copies(arguments.files, copies, data)
            before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            command = ["-m", "molscatter", "add", data, "--store", Path(folder, f"store-{copies}")]
            subprocess.run([sys.executable, *command], check=True)
            wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = sum(after[:2]) - sum(before[:2])
            print(f"add: {wall:.1f} s, {cpu:.1f} s of CPU, {after.ru_maxrss / 1024:.0f} MB")
            if copies == 1:
                start, cpu = time.perf_counter(), time.process_time()
                count = sum(1 for _ in ase.io.iread(data))
                wall, cpu = time.perf_counter() - start, time.process_time() - cpu
                print(f"ase.io.iread of {count}: {wall:.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
