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

    Fitting is optional. It sets a preset's element channels, which otherwise are H, C, N, O, F, S
    and Cl, to the elements of the data, and a Coulomb matrix's size to its largest molecule's.
    `J`, `L`, `powers`, `max_order` and `channels` are the preset's unless given.

    Args:
        preset: The descriptor's name.
        J: The number of octaves above the finest scale.
        L: The highest degree l.
        powers: The exponents q of the integrals.
        max_order: The most wavelets in a path.
        channels: The densities to scatter, such as `["valence", "core"]`.
        engine: `"torch"`, or `"kymatio"` for the slow reference.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. By default, a GPU if torch can compute on one.
        n_jobs: How many cores to use, or -1 for all. With it, the presets that sum over grids
            fork the process, which is faster than threads. By default nothing forks.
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
        """Note the elements and the largest size among `X`, a list of `ase.Atoms`."""
        structures = list(X)
        check_all(structures)
        self.elements_ = {int(number) for s in structures for number in s.numbers}
        self.atoms_ = max((len(s.numbers) for s in structures), default=0)
        return self

    def transform(self, X: Iterable[Structure]) -> NDArray[np.float64]:
        """The features of `X`, a list of `ase.Atoms` in Å, as (molecules, features)."""
        structures = list(X)
        descriptor = self._descriptor()
        check_all(structures, descriptor.check)
        if not structures:
            return np.empty((0, len(self.labels()["l"])))
        # In float32, scikit-learn's solvers would fail on features this collinear.
        with computing_on(self.device, n_jobs=self.n_jobs):
            return compute_features(descriptor, structures, dtype=np.float64)

    def labels(self) -> Labels:
        """Each feature's centre element, channel, order, scales (Å), l and q, as columns."""
        return self._descriptor().labels()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Each feature's `labels` as one line of text."""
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
        preset = find_preset(self.preset)
        settings = {field.name for field in fields(preset)}
        changes: dict[str, Any] = {}
        for name in ("J", "L", "powers", "max_order", "channels"):
            value = getattr(self, name)
            if value is None:
                continue
            if name not in settings:
                raise MolscatterError(
                    f"the preset {self.preset!r} has no {name}; try preset='kymatio-qm7'"
                )
            changes[name] = tuple(value) if isinstance(value, Iterable) else value
        descriptor = with_engine(replace(preset, **changes), self.engine)
        if hasattr(self, "atoms_"):
            return descriptor.for_data(self.elements_, self.atoms_)
        return descriptor

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        return tags
