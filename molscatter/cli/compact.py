from molscatter.cli.options import DEFAULT_STORE, StoreOption


def compact(store: StoreOption = DEFAULT_STORE) -> None:
    """Merge the store's small segments. Writers also do this as they go."""
    from molscatter.storage.store import Store
    from molscatter.storage.upkeep import compact

    before, after = compact(Store.existing(store))
    print(f"segments: {before} before, {after} after")
