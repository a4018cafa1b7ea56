import json
from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, JsonOption, StoreOption
from molscatter.cli.outputs import ForceOption
from molscatter.errors import MolscatterError


def report(
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the one made current last.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="By default, report.html in the store's folder."),
    ] = None,
    force: ForceOption = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Write the report of a target's current model as one HTML file, and print its path."""
    if out and (out.suffix.lower() not in (".html", ".htm") or not out.parent.is_dir()):
        raise MolscatterError(f"cannot write {out}: name an .html file in a folder that exists")

    from molscatter.output.progress import say
    from molscatter.steps.report import build_report
    from molscatter.storage.store import Store

    opened = Store(store)
    if out:
        opened.receipts.check(out, force=force)
    built = build_report(opened, target)
    path = built.save(opened, out)
    if not built.figures["run"]["n"]:
        say("the model was fitted with --folds 0, so the report has no errors to show")
    if any(built.figures["label_changes"].values()):
        say("the labels have changed since this model was trained; run `molscatter train`")
    print(json.dumps(built.figures | {"report": str(path)}) if as_json else path)
