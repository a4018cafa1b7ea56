from typing import TYPE_CHECKING, Annotated

import typer

from molscatter.chem.methods import METHODS, chosen_method
from molscatter.cli.options import DEFAULT_STORE, StoreOption
from molscatter.errors import MolscatterError

if TYPE_CHECKING:
    from molscatter.storage.store import Store


def label(
    method: Annotated[
        str | None, typer.Option(help=f"{' or '.join(METHODS)}.  [default: pbe0/def2-svp]")
    ] = None,
    xc: Annotated[
        str | None, typer.Option(help="The functional, by its name in PySCF.  [default: pbe0]")
    ] = None,
    basis: Annotated[
        str | None, typer.Option(help="The basis set, by its name in PySCF.  [default: def2-svp]")
    ] = None,
    forces: Annotated[bool, typer.Option("--forces", help="Also compute the forces.")] = False,
    density: Annotated[
        bool, typer.Option("--density", help="Also keep the electron density.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try again the molecules that failed.")
    ] = False,
    skip_unfit: Annotated[
        bool,
        typer.Option(help="Record what the method cannot treat as failed, or refuse to start."),
    ] = True,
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
    """Compute atomization energies, by DFT or xTB, for the molecules that lack them."""
    from molscatter.output.progress import say
    from molscatter.steps import label as step
    from molscatter.storage.store import Store

    opened = Store(store).require_molecules()
    if show_failed:
        _print_failures(opened)
        return

    chosen = chosen_method(method, xc=xc, basis=basis)
    done = step.label(
        opened,
        chosen,
        forces=forces,
        density=density,
        retry_failed=retry_failed,
        skip_unfit=skip_unfit,
        workers=workers,
        timeout=timeout,
        memory=memory,
        seconds=seconds,
    )
    for headline in step.headlines(opened, done.failures[: step.FAILURES_NAMED]):
        say(f"failed: {headline}")
    print(done.summary(chosen))
    if done.failures and not len(opened.labelled(chosen)):
        raise MolscatterError(f"no molecule got a label by {chosen}")


def _print_failures(store: "Store") -> None:
    from molscatter.output.progress import printable
    from molscatter.steps.label import headlines

    failures = store.failures()
    for headline, failure in zip(headlines(store, failures), failures, strict=True):
        print(printable(f"{failure.method}: {headline}"))
        for line in failure.log.splitlines():
            print(printable(f"    {line}"))
