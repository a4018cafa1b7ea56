"""An injective operator beside any other, whatever their numbers of channels."""

from math import ceil, inf

import torch
from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.operators.cosines import band_limited, check_shape, expand, project
from molscatter.operators.layers import NeuralOperator
from molscatter.scattering.precision import full_precision

LEAKAGE = 1e-5  # of an input's norm may lie outside the band: float32's round-off, with a margin


class InjectiveOperator(nn.Module):
    """G(v) = N(v) − ΠN(v) + εEv, for a free operator N and inputs in a band of cosines.

    Π projects onto some higher modes of the output, and the isometry E moves the input's
    coefficients there. So G is injective for any weights, ‖G(v) − G(w)‖ ≥ ε‖v − w‖, and G is
    within ‖ΠN(v)‖ + ε‖v‖ of N.

    Args:
        operator: N.
        band: How many cosines the inputs have along each axis.
        start: The first of the higher modes, along the first axis. By default, twice the most that
            the band or N has there. It should lie above all that the wanted output holds.
        strength: ε. The inverse magnifies noise in those modes by 1/ε.

    Attributes:
        grid: The least that holds the higher modes.
    """

    def __init__(
        self,
        operator: NeuralOperator,
        band: tuple[int, ...],
        *,
        start: int | None = None,
        strength: float = 1e-3,
    ) -> None:
        super().__init__()
        if len(band) != len(operator.modes) or min(band) < 1:
            raise MolscatterError(
                f"the band needs {len(operator.modes)} positive sizes, not {band}"
            )
        self.start = 2 * max(band[0], operator.modes[0]) if start is None else start
        if self.start < 0 or not 0 < strength < inf:
            raise MolscatterError("start must be at least 0, and strength above 0 and finite")
        self.operator, self.band, self.strength = operator, tuple(band), strength
        self.grid = (self.start + ceil(operator.inputs / operator.outputs) * band[0], *band[1:])

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        check_shape(v, self.operator.inputs, self.grid)
        # In float64, since the inverse magnifies the round-off.
        exact = v.double()
        outside = (exact - band_limited(exact, self.band)).flatten(1).norm(dim=1)
        if (outside > LEAKAGE * exact.flatten(1).norm(dim=1)).any():
            raise MolscatterError(
                f"the input has modes beyond the band {self.band}, which the inverse would lose; "
                "widen the band, or pass it through `band_limited`"
            )
        free = self.operator(v).double()
        present = project(free, self.grid)
        carried = torch.zeros_like(self._higher(present))
        carried[:, : self.operator.inputs] = self.strength * project(exact, self.band)
        change = torch.zeros_like(present)
        change[:, :, self.start :] = (carried - self._higher(present)).reshape_as(
            change[:, :, self.start :]
        )
        return (free + expand(change, v.shape[2:])).to(v.dtype)

    @full_precision()
    def inverse(self, y: Tensor) -> Tensor:
        """The v, (batch, inputs, *grid), for which `forward` gave y. It reads only Πy."""
        check_shape(y, self.operator.outputs, self.grid)
        carried = self._higher(project(y.double(), self.grid))[:, : self.operator.inputs]
        return expand(carried / self.strength, y.shape[2:]).to(y.dtype)

    def _higher(self, coefficients: Tensor) -> Tensor:
        """The higher modes of all the channels, cut into pieces of the band's shape."""
        return coefficients[:, :, self.start :].unflatten(2, (-1, self.band[0])).flatten(1, 2)
