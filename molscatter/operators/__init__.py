"""Injective and bijective neural operators, after Furuya, Puthawala, Lassas and de Hoop (2023).

A function on the unit box is given by its values at the cell centres of any regular grid, as
(batch, channels, *grid). One layer takes any grid that has at least its `modes` along each axis.
"""

from molscatter.operators.bijective import ContractiveLayer, MonotoneLayer
from molscatter.operators.cosines import band_limited
from molscatter.operators.coupling import CouplingLayer
from molscatter.operators.injective import InjectiveLayer, InjectiveReLULayer
from molscatter.operators.layers import Layer, NeuralOperator
from molscatter.operators.local_inverses import LocalInverses, NotInjectiveError
from molscatter.operators.nonlinear import (
    AttentionKernel,
    IntegralOperator,
    KernelLayer,
    NetworkKernel,
)
from molscatter.operators.stack import Stack
from molscatter.operators.universal import InjectiveOperator

__all__ = [
    "AttentionKernel",
    "ContractiveLayer",
    "CouplingLayer",
    "InjectiveLayer",
    "InjectiveOperator",
    "InjectiveReLULayer",
    "IntegralOperator",
    "KernelLayer",
    "Layer",
    "LocalInverses",
    "MonotoneLayer",
    "NetworkKernel",
    "NeuralOperator",
    "NotInjectiveError",
    "Stack",
    "band_limited",
]
