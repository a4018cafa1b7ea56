"""Active learning beside random choice, on QM7 with its labels hidden.

python benchmarks/active_learning.py qm7.extxyz.gz [--from-scratch] [--no-rehearsal] [--seeds 5]

The loop is a recipe's, with the store as its pool; a label is looked up instead of computed. Random
choice trains the same kind of model on as many labels. Both are scored on the whole fifth of QM7
that is never trained on.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from molscatter import load_model
from molscatter.chem.methods.contract import LabelMethod
from molscatter.chem.readers import Units, read_records
from molscatter.flows.recipe import Active
from molscatter.molecules.bonds import graph_keys
from molscatter.output.progress import console
from molscatter.steps.active.budget import Budget
from molscatter.steps.active.pools import StoredPool
from molscatter.steps.active.rehearsal import StandIn
from molscatter.steps.active.rounds import Learner
from molscatter.steps.active.split import Split
from molscatter.steps.runs import RunRecord, TrainingRequest
from molscatter.steps.train import train
from molscatter.storage.records import Label, Provenance
from molscatter.storage.store import Store

TARGET = "atomization_energy"
SPELLED = f"{TARGET}@hidden"
BUDGETS = 375, 825  # two runs, which end with 300 and 1000 labels outside their test sets


@dataclass(frozen=True)
class Hidden(LabelMethod):
    kind = "Hidden"

    def __str__(self):
        return "hidden"

    def compute(self, molecule, request):
        raise NotImplementedError


def one_seed(store, hidden, *, seed, from_scratch, stand_in):
    """For each budget: the training labels, then the MAE and RMSE of active and random choice."""
    method = Hidden()
    trainable, test = Split().parts(store, store.ids())
    shuffled = np.random.default_rng(seed).permutation(trainable)
    request = TrainingRequest(target=SPELLED, from_scratch=from_scratch, smiles=False)

    def reveal(ids, deadline=None, to=store):
        labels = [Label(id_, {TARGET: hidden[id_]}) for id_ in ids]
        to.add_labels(Provenance(str(method), method), labels, method.quantities)

    def scores(model):
        molecules = [m for m in store.molecules(test) if model.composition.covers(m)]
        errors = model.assess(molecules).value - [hidden[m.id] for m in molecules]
        return np.abs(errors).mean(), np.sqrt(np.mean(errors**2))

    for count in BUDGETS:
        learner = Learner(
            store=store,
            pool=StoredPool(method, seed),
            method=method,
            label=reveal,
            budget=Budget(count),
            tell=lambda line: None,
            pool_size=Active.model_fields["pool"].default,
        )
        learner.start()
        chosen = learner.learn(request, stand_in)
        n = RunRecord.of(store.runs()[-1]).n
        with tempfile.TemporaryDirectory() as folder:
            other = Store(folder)
            other.add(store.molecules(shuffled[:n]))
            reveal(shuffled[:n].tolist(), to=other)
            by_chance = train(other, folds=0, smiles=False, from_scratch=from_scratch)
            yield n, *scores(chosen.model), *scores(load_model(by_chance.model_path))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--no-rehearsal", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    console.quiet = True
    given = [record.molecule for record in read_records([Path(options.file)], (), Units())]
    molecules = [replace(m, properties={}) for m in given]
    hidden = {m.id: m.properties[TARGET] for m in given}
    graphs = dict(zip(hidden, graph_keys(molecules), strict=True))
    stand_in = None
    if not options.no_rehearsal:
        stand_in = StandIn.suiting(Hidden(), TrainingRequest(target=SPELLED))

    print("seed | labels | active MAE, RMSE | random MAE, RMSE")
    line, rows = "{} | {:.0f} | {:.3f}, {:.3f} | {:.3f}, {:.3f}", []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            store = Store(folder)
            store.add(molecules, graphs=graphs)
            for row in one_seed(
                store, hidden, seed=seed, from_scratch=options.from_scratch, stand_in=stand_in
            ):
                rows.append(row)
                print(line.format(seed, *row), flush=True)
    for means in np.reshape(rows, (options.seeds, len(BUDGETS), -1)).mean(axis=0):
        gains = 1 - means[1:3] / means[3:]
        print(line.format("mean", *means), "| lower by {:.1%}, {:.1%}".format(*gains))


if __name__ == "__main__":
    main()
