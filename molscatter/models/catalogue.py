"""The regressors by name, and which one suits a dataset."""

from molscatter.errors import MolscatterError, unknown
from molscatter.features.descriptor import Descriptor
from molscatter.features.readouts import Readouts
from molscatter.models.atomic import AtomicRegressor
from molscatter.models.kernel import Kernel
from molscatter.models.linear import PartialLeastSquares, Ridge
from molscatter.models.multilinear import Multilinear
from molscatter.models.neural import Neural
from molscatter.models.regressor import Regressor
from molscatter.models.slopes import MAX_SLOPES
from molscatter.models.sparse import OrthogonalLeastSquares

MODELS: dict[str, type[Regressor]] = {
    "ridge": Ridge,
    "pls": PartialLeastSquares,
    "sparse": OrthogonalLeastSquares,
    "multilinear": Multilinear,
    "kernel": Kernel,
    "neural": Neural,
}

KERNEL_ATOMS = 220_000  # past this the kernel is too slow to predict with


def find_model(name: str) -> type[Regressor]:
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    return MODELS[name]


def default_model(descriptor: Descriptor, atoms: int, force_components: int) -> str:
    if not isinstance(descriptor, Readouts):
        return "ridge"
    # The kernel takes only a sample of many forces, and the network takes them all.
    return "neural" if force_components > 2 * MAX_SLOPES or atoms > KERNEL_ATOMS else "kernel"


def new_regressor(name: str, descriptor: Descriptor) -> Regressor:
    kind = find_model(name)
    if not issubclass(kind, AtomicRegressor):
        regressor = kind()
        if isinstance(descriptor, Readouts):  # they come in the sizes that suit them
            regressor.set_params(scaling=0.0)
        return regressor
    if not isinstance(descriptor, Readouts):
        raise MolscatterError(
            f"the model {name!r} works atom by atom; use it with --preset readout"
        )
    return kind().set_params(readouts=descriptor)
