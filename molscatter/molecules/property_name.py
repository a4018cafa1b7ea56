"""The spelling `column@source`, by which users name a property."""

from typing import NamedTuple, Self

SEPARATOR = "@"
EVERY_SOURCE = "all"


class PropertyName(NamedTuple):
    """A column, and the source it comes from. `str` spells it.

    Attributes:
        column: Such as `gap`.
        source: Such as `qm9` or `pbe0/def2-svp`; `a,b` or `all` to merge; empty if not given.
    """

    column: str
    source: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split at the last `@`, since a column from an export is itself called `gap@qm9`."""
        column, separator, source = text.rpartition(SEPARATOR)
        return cls(column, source) if separator else cls(text)

    @property
    def sources(self) -> list[str]:
        """The names in `source`."""
        return self.source.split(",") if self.source else []

    def __str__(self) -> str:
        return f"{self.column}{SEPARATOR}{self.source}" if self.source else self.column
