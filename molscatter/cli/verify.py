from molscatter.cli.options import DEFAULT_STORE, StoreOption
from molscatter.errors import MolscatterError


def verify(store: StoreOption = DEFAULT_STORE) -> None:
    """Check every checksum, and name what is damaged."""
    from molscatter.output.progress import printable
    from molscatter.storage.store import Store
    from molscatter.storage.upkeep import find_damage

    damage = find_damage(Store.existing(store))
    for item in damage:
        remedy = "run `molscatter rebuild`" if item.derived else "restore the store from a backup"
        print(printable(f"{item.error.path} is {item.error.fault}; {remedy}"))
    if damage:
        raise MolscatterError(f"damaged files in {store}: {len(damage)}")
    print(printable(f"{store} is intact"))
