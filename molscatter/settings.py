"""Frozen settings, whose hash keys what they produced.

Stores and models on disk hold these keys, so they depend on no name in the code: a class may be
renamed, and may gain a field that is declared with `added_field`.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, Self


def added_field[T](default: T) -> T:
    """A field that is younger than a release. While it has its default, the key leaves it out."""
    return field(default=default, metadata={"added": True})


@dataclass(frozen=True)
class Settings:
    """Base of label methods, descriptors and spaces. Fields hold only what JSON can."""

    kind: ClassVar[str]
    """What files call this class. It never changes."""
    algorithm_version: ClassVar[int] = 1
    """Raise it when the same settings would give other numbers, so that old results go stale."""

    def describe(self) -> dict[str, Any]:
        """Everything that determines the result, as JSON would return it."""
        values = asdict(self)
        for each in fields(self):
            if each.metadata.get("added") and getattr(self, each.name) == each.default:
                del values[each.name]
        head = {"kind": self.kind, "algorithm_version": self.algorithm_version}
        return head | json.loads(json.dumps(values))

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """The inverse of `describe`. A field that the description lacks takes its default."""
        names = {each.name for each in fields(cls)}
        values = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in description.items()
            if name in names
        }
        return cls(**values)

    @property
    def key(self) -> str:
        text = json.dumps(self.describe(), sort_keys=True)
        return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()
