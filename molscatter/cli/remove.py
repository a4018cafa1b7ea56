import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, JsonOption, StoreOption

if TYPE_CHECKING:
    from molscatter.storage.records import Change, ChangedRecord


def remove(
    molecules: Annotated[
        list[str] | None, typer.Argument(metavar="[MOLECULE]...", help="Names or ids.")
    ] = None,
    property_name: Annotated[
        str | None,
        typer.Option("--property", metavar="NAME", help="Remove only this property's values."),
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Remove only this source's values.")
    ] = None,
    with_molecules: Annotated[
        bool, typer.Option("--with-molecules", help="Also the molecules left without any value.")
    ] = False,
    every_match: Annotated[
        bool, typer.Option("--all", help="Let a name stand for all the molecules that have it.")
    ] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept in the history.")] = "",
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Remove molecules, or values. They stay out until the removal is undone."""
    from molscatter.output.progress import printable, say
    from molscatter.steps.remove import remove
    from molscatter.storage.store import Store

    opened = Store(store)
    change = remove(
        opened,
        molecules or (),
        property_name=property_name,
        source=source,
        every_match=every_match,
        with_molecules=with_molecules,
        reason=reason,
    ).change
    print(printable(f"{change.description}; `molscatter undo {change.number}` takes it back"))
    if opened.current_runs():
        say("the stored models are as they were; train again to leave these records out")


def history(
    number: Annotated[
        int | None, typer.Argument(metavar="[N]", help="List the records of this change.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List what was removed or replaced."""
    from molscatter.output.progress import printable
    from molscatter.storage.store import Store

    opened = Store.existing(store).frozen()
    if number is None:
        entries = [(asdict(change), _change_line(change)) for change in opened.changes()]
    else:
        entries = [(asdict(each), _record_line(each)) for each in opened.changed_records(number)]
    if as_json:
        print(json.dumps([fields for fields, _ in entries]))
    else:
        print(
            "\n".join(printable(line) for _, line in entries) or "nothing was removed or replaced"
        )


def undo(
    number: Annotated[int, typer.Argument(metavar="N", help="As `molscatter history` lists it.")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Take back a removal or a replacement."""
    from molscatter.output.progress import printable
    from molscatter.storage.store import Store

    change = Store.existing(store).undo(number)
    print(printable(f"undid change {number}, which {change.description}"))


def _change_line(change: "Change") -> str:
    reason = f": {change.reason}" if change.reason else ""
    undone = f" [undone {change.undone}]" if change.undone else ""
    return f"{change.number}  {change.time}  {change.description}{reason}{undone}"


def _record_line(record: "ChangedRecord") -> str:
    old = "" if record.old is None else f" = {record.old:.10g}"
    new = "" if record.new is None else f", replaced by {record.new:.10g}"
    return f"{record.id}  {record.name}  {record.what}{old}{new}"
