"""A fitted regressor, apart from how it was fitted: it needs no scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.models.arrays import Floats, State
from molscatter.models.kind import Function, Kind
from molscatter.models.registry import MODELS


@dataclass(frozen=True)
class Predictor:
    """The part of a model that a regressor learned.

    Attributes:
        model: The kind's name in `MODELS`.
        parameters: The estimator's parameters.
        state: The arrays that it learned.
        descriptor: The features that it reads.
        version: Of its architecture, if that may not be the kind's present one.
    """

    model: str
    parameters: dict[str, Any]
    state: State = field(repr=False)
    descriptor: Descriptor
    version: int | None = None
    function: Function = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        function = self.kind.function(self.descriptor, self.parameters, self.state)
        object.__setattr__(self, "function", function)

    @property
    def kind(self) -> Kind:
        kind = MODELS.find(self.model)
        return kind.of_version(self.version or kind.version)

    @property
    def baseline_weights(self) -> Floats:
        """(columns,), for the baseline that it was fitted beside."""
        return self.state["baseline_weights_"]

    @property
    def terms(self) -> int:
        """The number of terms in a sparse or PLS fit, and 0 for any other."""
        return int(self.state.get("terms_", 0))

    def of_inputs(self, inputs: Any) -> Floats:
        """The prediction without the baseline, for what it was fitted to: molecules or features."""
        return self.function.of_inputs(inputs)

    def by_terms(self, features: Floats, baseline: Floats) -> dict[int, Floats]:
        """Predictions, with the baseline, of fits with fewer terms. Empty if `terms` is 0."""
        if "path_" not in self.state:
            return {}
        predictions = self.state["path_"] @ np.hstack([features, baseline]).T
        pairs = zip(self.state["path_terms_"].tolist(), predictions, strict=True)
        return {terms: predicted for terms, predicted in pairs if terms}

    def header(self) -> dict[str, Any]:
        """Its entries in a model file's JSON header. The descriptor is saved beside them."""
        return {"model": self.model, "version": self.kind.version, "parameters": self.parameters}

    def arrays(self) -> dict[str, np.ndarray]:
        """Its arrays in a model file."""
        return {name: np.asarray(value) for name, value in self.state.items()}

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: State, descriptor: Descriptor) -> Self:
        """The inverse of `header` and `arrays`. A header without a version has version 1."""
        model, version = header["model"], header.get("version", 1)
        kind = MODELS.find(model)
        if version > kind.version:
            raise MolscatterError(
                f"the model is version {version} of {model!r}, and this molscatter reads up to "
                f"version {kind.version}; upgrade molscatter"
            )
        kind = kind.of_version(version)
        state = kind.upgraded(arrays, version)
        return cls(model, dict(header.get("parameters", {})), state, descriptor, kind.version)
