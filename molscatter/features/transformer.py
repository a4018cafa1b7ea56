"""Features as a scikit-learn transformer over ASE atoms."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor, Labels
from molscatter.features.engine import check_all, compute_features
from molscatter.features.presets import DEFAULT_PRESET, find_preset, with_engine
from molscatter.molecules.geometry import Structure
from molscatter.scattering.devices import computing_on


class Scattering(TransformerMixin, BaseEstimator):
    """Solid-harmonic scattering features of molecules, one row for each.

    `J`, `L`, `powers` (the exponents q), `max_order` and `channels` override the preset's. Fitting
    is optional: it sets a preset's element channels, which otherwise are H, C, N, O, F, S and Cl,
    to the elements of the data, and a Coulomb matrix's size to its largest molecule's. `device` is
    a torch device; by default the GPU, if there is one.
    """

    def __init__(
        self,
        preset: str = DEFAULT_PRESET,
        *,
        J: int | None = None,
        L: int | None = None,
        powers: Sequence[float] | None = None,
        max_order: int | None = None,
        channels: Sequence[str] | None = None,
        engine: str = "torch",
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.preset = preset
        self.J = J
        self.L = L
        self.powers = powers
        self.max_order = max_order
        self.channels = channels
        self.engine = engine
        self.device = device
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[Structure], y: Any = None) -> Self:
        check_all(structures := list(X))
        self.elements_ = {int(number) for s in structures for number in s.numbers}
        self.atoms_ = max((len(s.numbers) for s in structures), default=0)
        return self

    def transform(self, X: Iterable[Structure]) -> NDArray[np.float64]:
        check_all(structures := list(X), self._descriptor().check)
        if not structures:
            return np.empty((0, len(self.labels()["l"])))
        # In float32, scikit-learn's solvers would fail on features this collinear.
        with computing_on(self.device, n_jobs=self.n_jobs):
            return compute_features(self._descriptor(), structures, dtype=np.float64)

    def labels(self) -> Labels:
        """Each feature's centre element, channel, order, scales (Å), l and q, as columns."""
        return self._descriptor().labels()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        labels = self.labels()
        names = [
            " ".join(
                f"{column}={value:.3g}" if isinstance(value, float) else f"{column}={value}"
                for column, value in zip(labels, row, strict=True)
                if value or column in ("order", "l")
            )
            for row in zip(*labels.values(), strict=True)
        ]
        return np.array(names, dtype=object)

    def _descriptor(self) -> Descriptor:
        preset, changes = find_preset(self.preset), {}
        for name in ("J", "L", "powers", "max_order", "channels"):
            if (value := getattr(self, name)) is not None:
                if name not in {field.name for field in fields(preset)}:
                    raise MolscatterError(
                        f"the preset {self.preset!r} has no {name}; try preset='kymatio-qm7'"
                    )
                changes[name] = tuple(value) if isinstance(value, Iterable) else value
        descriptor = with_engine(replace(preset, **changes), self.engine)
        return (
            descriptor.for_data(self.elements_, self.atoms_)
            if hasattr(self, "atoms_")
            else descriptor
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        return tags
