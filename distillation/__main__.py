"""Rebuild the shipped model. Run it again after a kill, and it goes on.

python -m distillation DATA AIMNET2 FOLDER

With `--further`, one more cycle trains the shipped model itself. Add its plan to `CYCLES`.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

from distillation.course import CYCLES, Course, Plan
from distillation.shipping import finished_model
from distillation.sources import gather_sources
from distillation.teacher import Teacher
from molscatter.models.file import ORGANIC_PATH, load_model
from molscatter.models.model import Model
from molscatter.models.solvers.threads import reproducible_threads
from molscatter.scattering.devices import best_device
from molscatter.workers import usable_cores

TRAINING_CORES = 6  # left to the process that feeds a GPU


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("teacher", type=Path, help="aimnet2_wb97m-d3_ens.jpt")
    parser.add_argument("folder", type=Path, help="for the frames and the checkpoint")
    further = parser.add_argument_group("one more cycle")
    further.add_argument("--further", action="store_true")
    usual = replace(CYCLES[-1], seed=len(CYCLES))
    for name, value in asdict(usual).items():
        further.add_argument("--" + name.replace("_", "-"), default=value, type=type(value))
    given = parser.parse_args()
    plan = Plan(**{name: getattr(given, name) for name in asdict(usual)})
    if plan != usual and not given.further:
        parser.error("a cycle's options need --further")

    given.folder.mkdir(parents=True, exist_ok=True)
    if not (given.folder / "sources.npz").exists():
        gather_sources(given.data).save(given.folder / "sources.npz")
    model = load_model(ORGANIC_PATH) if given.further else None
    for cycle in [plan] if given.further else CYCLES:
        model = trained(given.folder / f"cycle-{cycle.seed}", cycle, given.teacher, model)
    assert model is not None
    model.save(ORGANIC_PATH)


def trained(folder: Path, plan: Plan, teacher: Path, start: Model | None) -> Model:
    device = best_device()
    course = Course(folder, plan, device, start.predictor.state if start else None)
    workers = max(usable_cores() - TRAINING_CORES, 1)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), os.nice, (10,))
    try:
        with reproducible_threads(device) as threads:
            course.run(Teacher(teacher, device), pool, threads)
    finally:
        pool.shutdown(cancel_futures=True)
    return finished_model(course)


if __name__ == "__main__":
    main()
