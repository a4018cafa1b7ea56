"""The network on a CPU by ONNX Runtime, which takes about half of torch's time and frees the GIL.

The graphs in the folder `traced` hold no weights. `python -m distillation.export` makes them from
`Network` and `Loss`, which remain the only definitions.
"""

import os
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from molscatter.features.readouts import Readouts
from molscatter.models.potential.evaluation import Evaluated, in_batches
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph
from molscatter.models.potential.network import Network

FOLDER = Path(__file__).with_name("traced")
ORDERS, WIDTH = 3, 32  # fixed in the graphs, with the default wavelets
DISPERSION = "physics.dispersion"  # the one parameter that is not arranged
SLOPE = "slope of "  # begins the name of each output of `gradients.onnx`

type Arrays = dict[str, NDArray[Any]]


def is_exported(network: Network) -> bool:
    """Whether the graphs compute this network."""
    return (
        network.unit.is_cpu
        and network.physics is not None
        and network.readouts == Readouts(elements=network.readouts.elements)
        and (network.orders, network.get_parameter("mixing").shape[-1]) == (ORDERS, WIDTH)
        and find_spec("onnxruntime") is not None  # a bare GPU machine has none
    )


def constants_of(network: Network) -> dict[str, Tensor]:
    """All that `forward` reads besides the graph."""
    own = dict(network.named_buffers()) | {DISPERSION: network.get_parameter(DISPERSION)}
    return own | network.arranged()


def as_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    """In single precision, as the graphs take them."""
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    return {
        name: np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
        for name, array in arrays.items()
    }


class Program:
    """One of the graphs. Any number of threads may call it."""

    def __init__(self, name: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it would report its use to Microsoft
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # in case it had been imported before
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the batches share out the cores
        options.enable_mem_pattern = False  # it would keep a plan for every shape that it meets
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            FOLDER / f"{name}.onnx", options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, arrays: Arrays) -> Arrays:
        found = self._session.run(self._outputs, {name: arrays[name] for name in self._inputs})
        return dict(zip(self._outputs, found, strict=True))


program = cache(Program)


class ExportedForces:
    """Of a network that `is_exported`, in single precision. Its weights may not change."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._constants = as_arrays(constants_of(network))

    def evaluate(self, frames: Frames) -> Evaluated:
        """With forces, and without invariants."""
        return in_batches(self._compute, self.network, frames)

    def _compute(self, graph: Graph) -> Evaluated:
        found = program("forces")(self._constants | as_arrays(graph._asdict()))
        return Evaluated(invariants=np.empty(0), **found)
