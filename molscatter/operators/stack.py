"""Layers in a row."""

from torch import Tensor, nn


class Stack(nn.Sequential):
    """It is injective, or bijective, if each of its layers is."""

    def inverse(self, y: Tensor) -> Tensor:
        """The input that gives y: each layer's `inverse`, from the last."""
        for layer in reversed(self):
            y = layer.inverse(y)  # type: ignore[operator]
        return y
