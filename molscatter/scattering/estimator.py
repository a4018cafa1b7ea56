"""Scikit-learn's transformer interface for a torch module, without importing scikit-learn."""

from collections.abc import Sequence
from inspect import signature
from math import prod
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import nn

from molscatter.errors import MolscatterError
from molscatter.scattering.devices import best_device


class Transformer(nn.Module):
    """A transform of signals that also serves as a step of a scikit-learn pipeline.

    A subclass keeps each argument of its constructor, unchanged, in the attribute of that name.
    One of them is `shape`, unless it overrides `signal_shape`. One that learns from data overrides
    `fit` and `__sklearn_is_fitted__`.
    """

    shape: Any

    @property
    def signal_shape(self) -> tuple[int, ...]:
        """The shape of one signal."""
        return tuple(np.atleast_1d(self.shape).tolist())

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Return the transform, which has nothing to learn."""
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.floating]:
        """Coefficients (samples, features), computed on a GPU if there is one.

        Args:
            X: Signals, as (samples, *shape) or flattened to one row each.
        """
        signals = as_signals(X, self.signal_shape)
        with torch.no_grad():
            coefficients = self._features(torch.from_numpy(signals).to(best_device()))
        return coefficients.flatten(1).cpu().numpy()

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> NDArray[np.floating]:
        """`fit`, then `transform`."""
        return self.fit(X, y).transform(X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in _arguments(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments. Whatever was learned is forgotten."""
        known = self.get_params()
        unknown = sorted(params.keys() - known.keys())
        if unknown:
            raise MolscatterError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {', '.join(known)}"
            )
        self.__dict__ = type(self)(**(known | params)).__dict__
        return self

    def extra_repr(self) -> str:
        defaults = _arguments(type(self))
        changed = {k: v for k, v in self.get_params().items() if repr(v) != repr(defaults[k])}
        return ", ".join(f"{name}={value!r}" for name, value in changed.items())

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=["float64", "float32"]),
            input_tags=InputTags(three_d_array=True),
        )

    def _features(self, signals: torch.Tensor) -> torch.Tensor:
        """What `transform` flattens."""
        return self(signals)


def as_signals(X: ArrayLike, shape: Sequence[int]) -> NDArray[np.floating]:
    """A checked copy, (samples, *shape), in float64 if that is its type and otherwise float32."""
    array = np.asarray(X)
    if array.dtype.kind not in "biuf" or array.shape[1:] not in (tuple(shape), (prod(shape),)):
        raise MolscatterError(
            f"expected real signals of shape {tuple(shape)}, or rows of {prod(shape)} values, "
            f"not {array.dtype} of shape {array.shape}"
        )
    signals: np.ndarray = array.astype(
        np.float64 if array.dtype == np.float64 else np.float32, order="C"
    )
    finite = np.isfinite(signals.reshape(-1, prod(shape))).all(axis=1)
    if not finite.all():
        raise MolscatterError(f"signal {finite.argmin()} contains NaN or infinity")
    return signals.reshape(-1, *shape)


def _arguments(kind: type) -> dict[str, Any]:
    """The constructor's arguments, with their defaults."""
    return {name: parameter.default for name, parameter in signature(kind).parameters.items()}
