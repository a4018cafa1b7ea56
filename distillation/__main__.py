"""Rebuild the shipped model. Run it again after a kill, and it goes on.

python -m distillation DATA AIMNET2 FOLDER
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields
from pathlib import Path

from distillation.course import Course, Plan
from distillation.shipping import finished_model
from distillation.sources import gather_sources
from distillation.teacher import Teacher
from molscatter.models.file import ORGANIC_PATH
from molscatter.models.solvers.threads import reproducible_threads
from molscatter.scattering.devices import best_device
from molscatter.workers import usable_cores

TRAINING_CORES = 6  # left to the process that feeds a GPU


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("teacher", type=Path, help="aimnet2_wb97m-d3_ens.jpt")
    parser.add_argument("folder", type=Path, help="for the frames and the checkpoint")
    for field in fields(Plan):
        option = "--" + field.name.replace("_", "-")
        parser.add_argument(option, default=field.default, type=field.type)
    given = parser.parse_args()
    plan = Plan(**{field.name: getattr(given, field.name) for field in fields(Plan)})

    given.folder.mkdir(parents=True, exist_ok=True)
    if not (given.folder / "sources.npz").exists():
        gather_sources(given.data).save(given.folder / "sources.npz")
    device = best_device()
    course = Course(given.folder, plan, device)
    workers = max(usable_cores() - TRAINING_CORES, 1)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), os.nice, (10,))
    try:
        with reproducible_threads(device) as threads:
            course.run(Teacher(given.teacher, device), pool, threads)
    finally:
        pool.shutdown(cancel_futures=True)
    finished_model(course).save(ORGANIC_PATH)


if __name__ == "__main__":
    main()
