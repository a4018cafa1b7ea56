"""The names of one kind of part, such as presets, and where each is defined."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name

from molscatter.errors import unknown


class Registry[T](Mapping[str, T]):
    """A part is imported when it is first asked for, so `--help` lists names without torch.

    Args:
        what: What errors call one of the parts.
        homes: By name, `module:attribute`.
    """

    def __init__(self, what: str, homes: Mapping[str, str]) -> None:
        self.what = what
        self.homes = dict(homes)

    def find(self, name: str) -> T:
        """The part that a user named, or an error that lists the choices."""
        if name not in self:
            raise unknown(self.what, name, self)
        return self[name]

    def __getitem__(self, name: str) -> T:
        return resolve_name(self.homes[name])

    def __contains__(self, name: object) -> bool:
        return name in self.homes

    def __iter__(self) -> Iterator[str]:
        return iter(self.homes)

    def __len__(self) -> int:
        return len(self.homes)
