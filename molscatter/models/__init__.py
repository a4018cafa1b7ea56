"""Regressors, model selection, saved models and the ASE calculator.

The scikit-learn estimators import from here: `Kernel`, `Transfer`, `Neural`, `Ridge`,
`PartialLeastSquares`, `OrthogonalLeastSquares`, `Multilinear` and `Laplacian`.
"""

from typing import Any

from molscatter.models.registry import MODELS


def __getattr__(name: str) -> Any:
    # Only classes are looked for: Python also asks here before it imports a submodule.
    if name[:1].isupper():
        for kind in MODELS.values():
            if kind.regressor.endswith(f":{name}"):
                return kind.regressor_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
