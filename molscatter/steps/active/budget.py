"""What one run may spend on labels."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import time

from molscatter.steps.generate import Family

FIRST_BATCH = 16  # under a budget of time, before the pace is known


@dataclass
class Budget:
    """A number of molecules, seconds from the first label on, or both."""

    count: int | None = None
    seconds: float | None = None
    spent: int = 0
    deadline: float | None = None
    """A `time.time()`."""

    @property
    def left(self) -> float:
        """In molecules."""
        if self.deadline is not None and time() >= self.deadline:
            return 0
        return inf if self.count is None else self.count - self.spent

    def spend(self, batch: list[Family], acquire: Callable[[list[Family]], object]) -> int:
        """Has them stored and labelled in order, as far as the time goes. Returns how many.

        Only about as many are stored as can be labelled, since any later run would label the rest.
        """
        start, taken = time(), 0
        if self.deadline is None and self.seconds is not None:
            self.deadline = start + self.seconds
        size = len(batch) if self.deadline is None else FIRST_BATCH
        while size > 0 and (part := batch[taken : taken + size]):
            acquire(part)
            taken += len(part)
            if self.deadline is not None:
                size = min(taken, int(taken * (self.deadline - time()) / (time() - start)))
        self.spent += taken
        if taken < len(batch):
            self.deadline = time()  # what is left would not pay for one more label
        return taken
