"""Frozen settings, whose hash keys what they produced."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Settings:
    """Base of DFT methods and feature presets. Fields hold only what JSON can."""

    algorithm_version: ClassVar[int] = 1
    """Raise it when the same settings would give other numbers, so that old results go stale."""

    def describe(self) -> dict[str, Any]:
        """Everything that determines the result, as JSON would return it."""
        head = {"kind": type(self).__name__, "algorithm_version": self.algorithm_version}
        return head | json.loads(json.dumps(asdict(self)))

    @property
    def key(self) -> str:
        text = json.dumps(self.describe(), sort_keys=True)
        return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()
