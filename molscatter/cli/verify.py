from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption
from molscatter.errors import MolscatterError


def verify(
    store: StoreOption = DEFAULT_STORE,
    repair: Annotated[
        bool, typer.Option("--repair", help="First rebuild a damaged or older manifest.")
    ] = False,
) -> None:
    """Check every checksum, and name what is damaged."""
    from molscatter.output.progress import printable
    from molscatter.storage.store import Store
    from molscatter.storage.upkeep import find_damage, repair_manifest

    opened = Store.existing(store)
    if repair:
        repair_manifest(opened)
    damage = find_damage(opened)
    for item in damage:
        print(printable(f"{item.error.path} is {item.error.fault}; {item.remedy}"))
    if damage:
        raise MolscatterError(f"damaged files in {store}: {len(damage)}")
    print(printable(f"{store} is intact"))
