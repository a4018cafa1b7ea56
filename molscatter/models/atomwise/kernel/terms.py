"""One element's term of the kernel between molecules, and the landmarks that a fit of it leaves."""

import torch
from torch import Tensor

from molscatter.models.atomwise.kernel.space import Landmarks
from molscatter.models.atomwise.kernel.sums import add_gram, as_columns, as_rows, sums_by_molecule
from molscatter.models.solvers.distances import farthest_points
from molscatter.models.solvers.threads import Threads

RANK = 3000  # for QM9's hydrogens, a quarter as many as molecules cost under 1% in accuracy
JITTER = 1e-8  # symmetric atoms have the same point
STRIP = 500  # rows of a matrix, for one thread


class Term:
    """The exact sum over all pairs of atoms.

    Args:
        landmarks: The atoms, without weights.
        owners: (atoms,), each one's molecule, sorted.
    """

    def __init__(self, landmarks: Landmarks, owners: Tensor) -> None:
        self.landmarks, self.owners = landmarks, owners

    def add_to(self, gram: Tensor, gain: float, threads: Threads) -> None:
        """To the lower triangle of (molecules, molecules)."""
        add_gram(gram, self.landmarks.points, self.owners, gain, threads)

    def weighted(self, weights: Tensor) -> Landmarks:
        """The function that has these weights for the molecules."""
        self.landmarks.weights = weights[self.owners]
        return self.landmarks

    def of_low_rank(self, molecules: int, threads: Threads) -> "Term":
        """Itself, if it has too few atoms to gain from that."""
        return LowRankTerm(self, molecules, threads) if len(self.owners) > 4 * RANK else self


class LowRankTerm(Term):
    """Nyström's approximation: a few atoms stand for all, in the fit and in predictions."""

    def __init__(self, exact: Term, molecules: int, threads: Threads) -> None:
        super().__init__(exact.landmarks, exact.owners)
        points = self.landmarks.points
        # Random ones would miss rare surroundings, whose labels would then be fitted worse.
        self._points = points[farthest_points(points.numpy(force=True), RANK).tolist()]
        columns = as_columns(self._points.double())
        kernel = (as_rows(self._points.double()) @ columns.T).reciprocal_()
        kernel.diagonal().add_(JITTER)
        self._factor = torch.linalg.cholesky(kernel, upper=True)

        def whitened(sums: Tensor) -> Tensor:
            return torch.linalg.solve_triangular(self._factor, sums, upper=True, left=False)

        sums = sums_by_molecule(points, self.owners, columns, molecules, threads)
        self._features = torch.cat(threads.map(whitened, sums.split(STRIP)))

    def add_to(self, gram: Tensor, gain: float, threads: Threads) -> None:
        def add_strip(start: int) -> None:
            stop = start + STRIP
            own, earlier = self._features[start:stop], self._features[:stop]
            gram[start:stop, :stop].addmm_(own, earlier.T, alpha=gain)

        threads.map(add_strip, reversed(range(0, len(gram), STRIP)))

    def weighted(self, weights: Tensor) -> Landmarks:
        whitened = (weights @ self._features)[:, None]
        solved = torch.linalg.solve_triangular(self._factor, whitened, upper=True)
        self.landmarks.points, self.landmarks.weights = self._points, solved[:, 0]
        return self.landmarks
