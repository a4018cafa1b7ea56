"""Finding wrong labels with the kernel, before anything has been learned from them."""

from dataclasses import replace

from molscatter.models.arrays import Floats, Rows
from molscatter.models.atomwise.kernel.embedding import Embedding
from molscatter.models.atomwise.regressor import Molecules
from molscatter.models.solvers.outliers import Outliers, find_outliers
from molscatter.models.solvers.threads import Threads

TOLERANCE = 1e-4  # of the points' variance; a few times more than a final fit may ignore


def screen(embedding: Embedding, samples: Molecules, threshold: float) -> Outliers:
    """The labels that the others contradict, at a cost that is linear in their number."""
    serial = replace(embedding, threads=Threads())  # each block already has a thread

    def gram_of(rows: Rows) -> Floats:
        structures = [samples.inputs[row] for row in rows]
        return serial.gram(serial.terms(structures, TOLERANCE), len(rows)).cpu().numpy()

    return find_outliers(
        gram_of,
        values=samples.values,
        baseline=samples.baseline,
        threads=embedding.threads,
        threshold=threshold,
    )
