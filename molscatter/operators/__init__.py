"""Injective and bijective neural operators, after Furuya, Puthawala, Lassas and de Hoop (2023).

A function on the unit box is given by its values at the cell centres of any regular grid, as
(batch, channels, *grid). One layer takes any grid that has at least its `modes` along each axis.
"""

from molscatter.operators.bijective import ContractiveLayer, MonotoneLayer
from molscatter.operators.injective import InjectiveLayer, InjectiveReLULayer
from molscatter.operators.stack import Stack

__all__ = ["ContractiveLayer", "InjectiveLayer", "InjectiveReLULayer", "MonotoneLayer", "Stack"]
