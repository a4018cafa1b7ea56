"""The command line. Each command imports what it needs when it runs, so `--help` stays fast."""

import gc
import io
import sys
from typing import Annotated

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
    relax,
    remove,
    report,
    run,
    serve,
    stability,
    status,
    thermo,
    train,
    verify,
)
from molscatter.errors import MolscatterError
from molscatter.interrupts import receive_interrupts_in_a_thread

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
app.command()(relax.relax)
app.command()(thermo.thermo)
app.command()(report.report)
app.command()(compare.compare)
app.command()(invert.invert)
app.command()(stability.stability)
app.command()(electrostatics.electrostatics)
app.command()(status.status)
app.command()(export.export)
app.command()(remove.remove)
app.command()(remove.history)
app.command()(remove.undo)
app.command()(verify.verify)
app.command()(rebuild.rebuild)
app.command()(compact.compact)
app.command()(serve.serve)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"molscatter {version('molscatter')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """The one place where errors become messages."""
    # Importing torch makes a million objects, which the collector would visit again and again.
    gc.set_threshold(100_000)
    receive_interrupts_in_a_thread()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A table that goes to a file or a pipe is UTF-8, whatever the locale.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app()
    except (MolscatterError, OSError) as error:
        from molscatter.output.progress import say

        say(f"error: {error}")
        sys.exit(1)
    finally:
        # Nor need it visit them on the way out, but Triton would then report its own as leaks.
        if "triton" not in sys.modules:
            gc.freeze()
