"""The loop: train, test, choose a batch, label it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil, inf

import numpy as np

from molscatter.chem.methods.contract import LabelMethod
from molscatter.errors import MolscatterError
from molscatter.steps.active.batches import geometries_each, plan_batch
from molscatter.steps.active.budget import Budget
from molscatter.steps.active.gate import Verdict, promote
from molscatter.steps.active.goal import MIN_TESTED, Goal, growth_needed
from molscatter.steps.active.pools import Pool
from molscatter.steps.active.rehearsal import StandIn
from molscatter.steps.active.split import Split
from molscatter.steps.active.training import learning_curve, train_candidate
from molscatter.steps.generate import Family
from molscatter.steps.runs import RunRecord, TrainingRequest
from molscatter.storage.store import Store

MIN_TO_TRAIN = 10  # molecules
MIN_BATCH = 25
MIN_GROWTH, MAX_GROWTH = 1.2, 2  # of the data in a round, so a few trainings serve any budget
CHOICES_EACH = 4  # candidates for each label; with fewer, a choice is little better than chance


@dataclass(kw_only=True)
class Learner:
    """One run of active learning.

    Attributes:
        label: Labels the molecules with these ids by `method`, starting none after a deadline.
        tell: Gets each result, as a line.
        batch: The molecules in a round. By default, as many as the goal needs, up to doubling.
    """

    store: Store
    pool: Pool
    method: LabelMethod
    label: Callable[[list[int], float | None], object]
    budget: Budget
    tell: Callable[[str], object]
    goal: Goal = field(default_factory=Goal)
    split: Split = field(default_factory=Split)
    pool_size: int
    batch: int | None = None

    def start(self) -> None:
        """Labels molecules at random, if there are too few for a first model."""
        while (training := self._trainable()) < MIN_TO_TRAIN and self.budget.left:
            size = int(min(MIN_BATCH, self.budget.left))
            sample = self.pool.draw(self.store, None, 2 * MIN_BATCH).sample[:size]
            if not sample:
                break
            self.tell(f"chose {self._acquire(sample)} molecules at random, to start with")
            if self._trainable() == training:
                break
        if not len(self.store.labelled(self.method)):
            raise MolscatterError(
                f"active learning has no molecule that {self.method} can label; "
                "`molscatter label --show-failed` has the causes of any failures"
            )

    def learn(self, request: TrainingRequest, stand_in: StandIn | None = None) -> Verdict:
        """Rounds until the goal is met, or the budget or the pool is spent."""
        while True:
            labelled = self.store.values(request.target)[0]
            training, test = self.split.parts(self.store, labelled)
            run = train_candidate(self.store, request, ids=training, test=test)
            self.tell(str(RunRecord.of(run)))
            verdict = promote(self.store, run, self.split)
            self.tell(f"{verdict.errors}: {verdict.reason}")

            findings = [str(verdict.errors)]
            if (self.goal or self.pool.has_own_goal) and self.goal.is_met(verdict.errors):
                is_met, found = self.pool.try_out(self.store, verdict.model)
                if found:
                    self.tell(found)
                    findings.append(found)
                if is_met:
                    return self._end(verdict, "the goal is met", findings)
            curve = learning_curve(RunRecord.of(run))
            growth = growth_needed(curve, self.goal.excess(verdict.errors))
            if not self.goal.is_met(verdict.errors):
                findings.append(_outlook(verdict, growth, len(labelled)))
            if not self.budget.left:
                return self._end(verdict, "the budget is spent", findings)
            if not self._round(verdict, request.target, growth, stand_in):
                return self._end(verdict, "the pool is used up", findings)
            if len(self.store.values(request.target)[0]) == len(labelled):
                return self._end(verdict, "no molecule of the batch got a label", findings)

    def _round(self, verdict: Verdict, target: str, growth: float, stand_in: StandIn | None) -> int:
        labelled = self.store.values(target)[0]
        drawn = self.pool.draw(self.store, verdict.model, self.pool_size)
        if growth == 1:  # no error asks for labels, so the curve cannot say how many
            growth = MAX_GROWTH
        wanted = len(labelled) * (np.clip(growth, MIN_GROWTH, MAX_GROWTH) - 1)
        most = min(wanted / geometries_each(drawn), self.pool_size / CHOICES_EACH)
        batch = plan_batch(
            self.store,
            drawn,
            model=verdict.model,
            labelled=labelled,
            split=self.split,
            size=int(min(self.batch or max(ceil(most), MIN_BATCH), self.budget.left)),
            cost=self.method.seconds if self.budget.seconds else None,
            stand_in=stand_in,
        )
        if taken := self._acquire(batch):
            tests = sum(map(self.split.is_tested, batch[:taken]))
            self.tell(
                f"chose {taken} molecules from a pool of {len(drawn.sample) + len(drawn.urgent)}, "
                f"{tests} of them for the test set"
            )
        return taken

    def _acquire(self, batch: list[Family]) -> int:
        return self.budget.spend(
            batch, lambda part: self.label(self.pool.keep(self.store, part), self.budget.deadline)
        )

    def _trainable(self) -> int:
        return len(self.split.parts(self.store, self.store.labelled(self.method))[0])

    def _end(self, verdict: Verdict, cause: str, findings: list[str]) -> Verdict:
        self.tell(f"{cause}, after {self.budget.spent} new molecules: {'; '.join(findings)}")
        return verdict


def _outlook(verdict: Verdict, growth: float, labels: int) -> str:
    if growth == 1 or not verdict.errors.tested:
        return f"a goal counts as met only on {MIN_TESTED} or more"
    if growth == inf:
        return "the learning curve does not lead to the goal; try a delta, or another model"
    more = float(f"{ceil(labels * (growth - 1)):.2g}")
    return f"the learning curve asks for about {more:.0f} more labels"
