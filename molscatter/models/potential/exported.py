"""Forces on a CPU by ONNX Runtime, which spends less on each small operation than torch does.

`forces.onnx` holds no weights. `python -m distillation.export` traces it from `Network`.
"""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import Tensor

from molscatter.features.readouts import Readouts
from molscatter.models.potential.evaluation import Evaluated, in_batches
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph
from molscatter.models.potential.network import Network

GRAPH_PATH = Path(__file__).with_name("forces.onnx")
ORDERS, WIDTH = 3, 32  # fixed in the graph, with the default wavelets


class Exported:
    """A network that `can_run`, on the CPU in single precision, with the graph's constants."""

    def __init__(self, network: Network) -> None:
        self.network = network
        constants = own_tensors(network) | network.arranged()
        self._constants = {
            name: tensor.contiguous().numpy(force=True)
            for name, tensor in constants.items()
            if name in _inputs()
        }

    @staticmethod
    def can_run(network: Network) -> bool:
        return (
            network.physics is not None
            and network.readouts == Readouts(elements=network.readouts.elements)
            and (network.orders, network.get_parameter("mixing").shape[-1]) == (ORDERS, WIDTH)
            and find_spec("onnxruntime") is not None  # a bare GPU machine has none
        )

    def evaluate(self, frames: Frames) -> Evaluated:
        """With forces, and without states."""
        return in_batches(self._compute, self.network, frames)

    def _compute(self, graph: Graph) -> Evaluated:
        given = {name: own.numpy() for name, own in graph._asdict().items() if name in _inputs()}
        values, charges, forces = _session().run(None, self._constants | given)
        return Evaluated(values, charges, charges[:0], forces)


def own_tensors(network: Network) -> dict[str, Tensor]:
    """What `forward` reads besides the arranged weights."""
    dispersion = "physics.dispersion"
    return dict(network.named_buffers()) | {dispersion: network.get_parameter(dispersion)}


@cache
def _runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it would report its use to Microsoft
    import onnxruntime

    return onnxruntime


@cache
def _session() -> Any:
    options = _runtime().SessionOptions()
    options.intra_op_num_threads = 1  # the batches share out the cores
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it meets
    options.log_severity_level = 3
    return _runtime().InferenceSession(GRAPH_PATH, options, providers=["CPUExecutionProvider"])


@cache
def _inputs() -> frozenset[str]:
    return frozenset(each.name for each in _session().get_inputs())
