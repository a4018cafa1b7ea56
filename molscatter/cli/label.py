from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption

FAILURES_SHOWN = 10


def label(
    xc: Annotated[str, typer.Option(help="The functional, by its name in PySCF.")] = "pbe0",
    basis: Annotated[str, typer.Option(help="The basis set, by its name in PySCF.")] = "def2-svp",
    forces: Annotated[bool, typer.Option("--forces", help="Also compute the forces.")] = False,
    density: Annotated[
        bool, typer.Option("--density", help="Also keep the electron density.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try again the molecules that failed.")
    ] = False,
    skip_unfit: Annotated[
        bool,
        typer.Option("--skip-unfit", help="Record what the method cannot treat as failed; go on."),
    ] = False,
    show_failed: Annotated[
        bool, typer.Option("--show-failed", help="Only print each failure's cause and log.")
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
    from molscatter.output.progress import printable, say
    from molscatter.steps.label import headlines, label
    from molscatter.storage.store import Store

    opened, method = Store(store).require_molecules(), Method(xc, basis)
    if show_failed:
        failures = opened.failures()
        for headline, failure in zip(headlines(opened, failures), failures, strict=True):
            log = (f"    {line}" for line in failure.log.splitlines())
            print(*map(printable, [f"{failure.method}: {headline}", *log]), sep="\n")
        return

    limits = workers, timeout, memory, seconds
    done = label(opened, method, None, forces, retry_failed, *limits, skip_unfit, density)
    for headline in headlines(opened, done.failures[:FAILURES_SHOWN]):
        say(f"failed: {headline}")
    counts = {
        "failed (--show-failed prints the logs)": len(done.failures),
        "failed before (--retry-failed tries them again)": done.failed_before,
        "left for the next run": done.postponed,
    }
    notes = "".join(f"; {count} {what}" for what, count in counts.items() if count)
    print(f"labelled {done.labelled} molecules with {method}{notes}")
    if done.failures and not len(opened.labelled(method)):
        raise MolscatterError(f"no molecule got a label by {method}")
