"""The kinds of model, by the name that `--model` and model files use."""

from typing import TYPE_CHECKING, Any

from molscatter.registry import Registry

if TYPE_CHECKING:
    from molscatter.models.kind import Kind

MODELS: "Registry[Kind]" = Registry(
    "model",
    {
        "ridge": "molscatter.models.matrix.kinds:RIDGE",
        "pls": "molscatter.models.matrix.kinds:PLS",
        "sparse": "molscatter.models.matrix.kinds:SPARSE",
        "multilinear": "molscatter.models.matrix.kinds:MULTILINEAR",
        "laplacian": "molscatter.models.matrix.kinds:LAPLACIAN",
        "kernel": "molscatter.models.atomwise.kernel.space:KERNEL",
        "neural": "molscatter.models.atomwise.neural.network:NEURAL",
    },
)


# The two below go once training calls `fitting`.
def default_model(descriptor: Any, atoms: int, force_components: int) -> str:
    from molscatter.models.fitting import _default_model

    return _default_model(descriptor, atoms, force_components)


def new_regressor(name: str, descriptor: Any) -> Any:
    from molscatter.models.fitting import new_regressor

    return new_regressor(name, descriptor)
