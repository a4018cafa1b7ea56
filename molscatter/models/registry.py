"""The regressors by name, and which one suits a dataset."""

from typing import Any

from molscatter.errors import MolscatterError, unknown
from molscatter.features.descriptor import Descriptor
from molscatter.features.planar import Planar
from molscatter.features.readouts import Readouts
from molscatter.features.reference.coulomb_matrix import CoulombMatrix
from molscatter.features.reference.fourier import Fourier
from molscatter.features.reference.soap import Soap
from molscatter.models.atomwise.kernel.regressor import Kernel
from molscatter.models.atomwise.neural.regressor import Neural
from molscatter.models.atomwise.regressor import AtomwiseRegressor
from molscatter.models.finite_differences import MAX_DIFFERENCES
from molscatter.models.matrix.laplacian import Laplacian
from molscatter.models.matrix.linear import PartialLeastSquares, Ridge
from molscatter.models.matrix.multilinear import Multilinear
from molscatter.models.matrix.sparse import OrthogonalLeastSquares
from molscatter.models.regressor import Regressor

_KINDS = Ridge, PartialLeastSquares, OrthogonalLeastSquares, Multilinear, Laplacian, Kernel, Neural
MODELS: dict[str, type[Regressor]] = {kind.name: kind for kind in _KINDS}

PLANAR_TERMS = 468  # as many as Hirn, Mallat and Poilvert take
KERNEL_ATOMS = 220_000  # past this the kernel is too slow to predict with


def find_model(name: str) -> type[Regressor]:
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    return MODELS[name]


def default_model(descriptor: Descriptor, atoms: int, force_components: int) -> str:
    if isinstance(descriptor, CoulombMatrix):
        return "laplacian"
    if not isinstance(descriptor, Readouts):
        return "ridge"
    # The kernel takes only a sample of many forces, and the network takes them all.
    return "neural" if force_components > 2 * MAX_DIFFERENCES or atoms > KERNEL_ATOMS else "kernel"


def new_regressor(name: str, descriptor: Descriptor) -> Regressor:
    kind = find_model(name)
    if not issubclass(kind, AtomwiseRegressor):
        regressor = kind()
        own = regressor.get_params()
        return regressor.set_params(
            **{k: v for k, v in _suited(name, descriptor).items() if k in own}
        )
    if not isinstance(descriptor, Readouts):
        raise MolscatterError(
            f"the model {name!r} works atom by atom; use it with --preset readout"
        )
    return kind().set_params(readouts=descriptor)


def _suited(name: str, descriptor: Descriptor) -> dict[str, Any]:
    """The parameters that differ with the features."""
    if isinstance(descriptor, Readouts | Soap):  # they come in the sizes that suit them
        return {"scaling": 0.0}
    if isinstance(descriptor, CoulombMatrix):
        return {"copies": descriptor.shuffles + 1}
    if isinstance(descriptor, Planar | Fourier) and name == "sparse":
        return {"max_terms": PLANAR_TERMS, "bags": 30, "share": 0.7, "damping": 1e-11}
    return {}
