"""Errors and warnings that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class MolscatterError(ValueError):
    """Says what is wrong, where, and what to do, in one line."""


class UnfamiliarWarning(UserWarning):
    """A prediction was made outside the model's domain, so its interval is only a hint."""


class WrongLabelWarning(UserWarning):
    """A label that the others contradict was left out of a fit."""


def unknown(kind: str, name: str, known: Iterable[str]) -> MolscatterError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return MolscatterError(f"unknown {kind} {name!r}{hint}; choose from {', '.join(choices)}")
