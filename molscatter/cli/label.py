from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption

FAILURES_SHOWN = 10


def label(
    xc: Annotated[str, typer.Option(help="The functional, by its name in PySCF.")] = "pbe0",
    basis: Annotated[str, typer.Option(help="The basis set, by its name in PySCF.")] = "def2-svp",
    forces: Annotated[bool, typer.Option("--forces", help="Also compute the forces.")] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try again the molecules that failed.")
    ] = False,
    skip_unfit: Annotated[
        bool,
        typer.Option("--skip-unfit", help="Record what the method cannot treat as failed; go on."),
    ] = False,
    workers: Annotated[int | None, typer.Option(help="[default: one for each core]")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds allowed for one molecule.")] = 3600,
    memory: Annotated[
        float | None, typer.Option(help="GB for all workers.  [default: 70% of what is free]")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="Start no molecule after this many seconds.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Compute DFT atomization energies for the molecules that lack them."""
    from molscatter.chem.dft import Method
    from molscatter.errors import MolscatterError
    from molscatter.progress import say
    from molscatter.steps.label import label
    from molscatter.storage.store import Store

    opened, method = Store(store), Method(xc, basis)
    limits = workers, timeout, memory, seconds
    done = label(opened, method, None, forces, retry_failed, *limits, skip_unfit)
    shown = done.failures[:FAILURES_SHOWN]
    for molecule, failure in zip(opened.molecules([f.id for f in shown]), shown, strict=True):
        say(f"failed: {molecule.name or molecule.formula}: {failure.cause}")
    counts = {
        "failed": len(done.failures),
        "failed before (--retry-failed tries them again)": done.failed_before,
        "left for the next run": done.postponed,
    }
    notes = "".join(f"; {count} {what}" for what, count in counts.items() if count)
    print(f"labelled {done.labelled} molecules with {method}{notes}")
    if done.failures and not len(opened.labelled(method)):
        raise MolscatterError(f"no molecule got a label by {method}")
