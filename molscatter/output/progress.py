"""Messages and progress bars. Both go to stderr, so that stdout holds only results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# No markup: names and paths that users wrote must print as written.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out so that no terminal obeys them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(message: str) -> None:
    """Print one line for the user."""
    console.print(printable(message))


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar by a count. With nothing to do there is no bar."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=total == 0, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def counted(count: int, noun: str) -> str:
    """Such as `1 molecule` or `2 molecules`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
