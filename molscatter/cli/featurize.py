from molscatter.cli.options import (
    DEFAULT_STORE,
    DeviceOption,
    EngineOption,
    PresetOption,
    StoreOption,
)


def featurize(
    preset: PresetOption = None,
    engine: EngineOption = "torch",
    device: DeviceOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Compute features for the molecules that lack them."""
    from molscatter.steps.featurize import featurize
    from molscatter.storage.store import Store

    print(f"featurized {featurize(Store(store), preset=preset, engine=engine)} molecules")
