from molscatter.cli.options import DEFAULT_STORE, EngineOption, PresetOption, StoreOption


def featurize(
    preset: PresetOption = None, engine: EngineOption = "torch", store: StoreOption = DEFAULT_STORE
) -> None:
    """Compute features for the molecules that lack them."""
    from molscatter.steps.featurize import featurize
    from molscatter.storage.store import Store

    print(f"featurized {featurize(Store(store), preset, engine)} molecules")
