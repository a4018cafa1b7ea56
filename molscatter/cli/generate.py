from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption


def generate(
    elements: Annotated[
        str, typer.Option(help="Heavy elements; hydrogens fill the rest.")
    ] = "C,N,O",
    min_heavy: Annotated[int, typer.Option(help="Fewest heavy atoms.")] = 1,
    max_heavy: Annotated[int, typer.Option(help="Most heavy atoms.")] = 5,
    count: Annotated[
        int, typer.Option(help="Molecules that these settings should have made, in all.")
    ] = 200,
    seed: Annotated[int, typer.Option(help="Another seed adds other molecules.")] = 0,
    conformers: Annotated[int, typer.Option(help="Most conformers for each molecule.")] = 1,
    displaced: Annotated[
        int, typer.Option(help="Thermally displaced geometries for each conformer.")
    ] = 0,
    temperature: Annotated[float, typer.Option(help="Of the displacements, in K.")] = 300.0,
    relax: Annotated[bool, typer.Option("--relax", help="Relax each conformer with DFT.")] = False,
    xc: Annotated[str | None, typer.Option(help="The functional of --relax [pbe0].")] = None,
    basis: Annotated[str | None, typer.Option(help="The basis of --relax [def2-svp].")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="[default: one per core]")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Make molecules that the store does not have."""
    from molscatter.chem.dft import Method
    from molscatter.chem.generation.space import Space
    from molscatter.errors import MolscatterError
    from molscatter.steps import generate as step
    from molscatter.storage.store import Store

    if (xc or basis) and not relax:
        raise MolscatterError("--xc and --basis set the method of --relax, which is not given")
    method = Method(xc or Method.xc, basis or Method.basis) if relax else None
    symbols = tuple(elements.split(","))
    space = Space(symbols, min_heavy, max_heavy, seed, conformers, displaced, temperature)
    print(step.generate(Store(store), space, count, method, workers))
