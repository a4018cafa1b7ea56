"""The command line. Each command imports what it needs when it runs, so `--help` stays fast."""

import gc
import sys

import typer

from molscatter.cli import (
    add,
    compact,
    compare,
    electrostatics,
    export,
    featurize,
    generate,
    invert,
    label,
    predict,
    rebuild,
    report,
    run,
    serve,
    stability,
    status,
    train,
    verify,
)
from molscatter.errors import MolscatterError

app = typer.Typer(
    help="Molecular energies in milliseconds, learned from DFT with solid-harmonic scattering.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(add.add)
app.command()(generate.generate)
app.command()(label.label)
app.command()(featurize.featurize)
app.command()(train.train)
app.command()(predict.predict)
app.command()(report.report)
app.command()(compare.compare)
app.command()(invert.invert)
app.command()(stability.stability)
app.command()(electrostatics.electrostatics)
app.command()(status.status)
app.command()(export.export)
app.command()(verify.verify)
app.command()(rebuild.rebuild)
app.command()(compact.compact)
app.command()(serve.serve)


def main() -> None:
    """The one place where errors become messages."""
    # Importing torch makes a million objects, which the collector would visit again and again.
    gc.set_threshold(100_000)
    try:
        app()
    except (MolscatterError, OSError) as error:
        from molscatter.output.progress import say

        say(f"error: {error}")
        sys.exit(1)
    finally:
        gc.freeze()  # nor need it visit them on the way out
