"""The kinds of model, by the name that `--model` and model files use."""

from typing import TYPE_CHECKING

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
        "transfer": "molscatter.models.transfer.kind:TRANSFER",
        "neural": "molscatter.models.potential.kind:NEURAL",
    },
)
