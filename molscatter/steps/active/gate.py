"""A new model becomes the current one, unless it is worse beyond the noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from molscatter.models.arrays import Floats
from molscatter.models.file import load_model
from molscatter.models.model import Model
from molscatter.steps.active.errors import Errors
from molscatter.steps.active.split import Split
from molscatter.storage.records import Run
from molscatter.storage.store import Store

CONFIDENCE = 0.975  # for each of two tests, so an equally good model passes 19 times in 20


@dataclass(frozen=True)
class Verdict:
    """The model that is current after the gate, with its errors on today's test set."""

    run: Run
    model: Model
    errors: Errors
    reason: str


def promote(store: Store, candidate: Run, split: Split) -> Verdict:
    """Compares `candidate` with the current model, molecule by molecule."""
    test = split.parts(store, store.values(candidate.target)[0])[1]

    def verdict(run: Run, reason: str) -> Verdict:
        model = load_model(run.model_path)
        return Verdict(run, model, Errors.of(model, store, run.target, test), reason)

    new = verdict(candidate, "this model is the current one")
    incumbent = store.current_runs().get(candidate.target)
    if incumbent == candidate:
        return new
    # One that `molscatter train` made from everything would always win.
    if incumbent and not np.isin(test, incumbent.arrays["ids"]).any():
        old, groups = verdict(incumbent, ""), split.groups(store, test)
        pairs = {
            "values": (new.errors.values, old.errors.values),
            "forces": (new.errors.forces, old.errors.forces),
        }
        worse = [name for name, pair in pairs.items() if is_worse(*pair, groups=groups)]
        if worse:
            reason = (
                f"the earlier model stays, as the new one's {' and '.join(worse)} are worse "
                f"beyond the noise ({new.errors})"
            )
            return Verdict(incumbent, old.model, old.errors, reason)
    store.make_current(candidate)
    return new


def is_worse(new: Floats, old: Floats, *, groups: NDArray[np.int64]) -> bool:
    """By a paired t-test of the errors' sizes. A group's errors go together, and count as one."""
    losses = np.abs(new) - np.abs(old)
    known = ~np.isnan(losses)
    _, members = np.unique(groups[known], return_inverse=True)
    means = np.bincount(members, losses[known]) / np.bincount(members)
    if len(means) < 2:
        return False
    noise = means.std(ddof=1) / np.sqrt(len(means))
    return bool(means.mean() > stdtrit(len(means) - 1, CONFIDENCE) * noise)
