"""Trace the graphs that `exported.py` runs. Run it after a change to the network or its loss.

python -m distillation.export
"""

import os
from collections.abc import Callable
from functools import partial

import torch
from ase.build import molecule
from torch import Tensor
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import pad

from molscatter.features.readouts import Readouts
from molscatter.models.potential.evaluation import with_forces
from molscatter.models.potential.exported import (
    DISPERSION,
    FOLDER,
    ORDERS,
    SLOPE,
    WIDTH,
    constants_of,
)
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph, Pairs
from molscatter.models.potential.loss import Labels, Loss
from molscatter.models.potential.network import Network, Outputs

type Tensors = dict[str, Tensor]

aten = torch.ops.aten

# No other size equals these, so they tell which axes are left free.
ELEMENTS, HIDDEN = (1, 5, 6, 7, 8, 9, 17), 53
FREE_SIZES = {len(ELEMENTS), len(ELEMENTS) ** 2, HIDDEN, HIDDEN + WIDTH + 4 * (WIDTH // 2)}


class _AnyGraph(Graph):
    def has_no_charge_or_spin(self) -> bool:
        return False


def _silu_backward(slope: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    value = x * gate
    return slope * (gate + value - value * gate)


def _slice_backward(slope: Tensor, sizes: list[int], axis: int, start: int, *_: int) -> Tensor:
    later_axes = [0, 0] * (len(sizes) - 1 - axis % len(sizes))
    return pad(slope, [*later_axes, start, sizes[axis] - start - slope.shape[axis]])


def _select_backward(slope: Tensor, sizes: list[int], axis: int, index: int) -> Tensor:
    return _slice_backward(slope.unsqueeze(axis), sizes, axis, index)


def _index_select(x: Tensor, axis: int, index: Tensor) -> Tensor:
    return x.gather(0, index) if x.ndim == 1 else NotImplemented


def _index_add(x: Tensor, axis: int, index: Tensor, added: Tensor, alpha: float = 1) -> Tensor:
    if x.ndim > 1:
        return NotImplemented
    return x.scatter_add(0, index, added if alpha == 1 else added * alpha)


def _power(x: Tensor, exponent: float) -> Tensor:
    if exponent not in (1, 2, 3):
        return NotImplemented
    return x if exponent == 1 else x * _power(x, exponent - 1)


# ONNX lacks the gradients' own operations, and runs the others faster in these forms.
REWRITTEN: dict[object, Callable] = {
    aten.silu_backward.default: _silu_backward,
    aten.sigmoid_backward.default: lambda slope, gate: slope * gate * (1 - gate),
    aten.threshold_backward.default: lambda slope, rectified, _: slope * rectified.sign(),
    aten.slice_backward.default: _slice_backward,
    aten.select_backward.default: _select_backward,
    aten.index_select.default: _index_select,
    aten.index_add.default: _index_add,
    aten.mv.default: lambda matrix, vector: (matrix @ vector[:, None]).squeeze(1),
    aten.pow.Tensor_Scalar: _power,
}


def _run(network: Network, given: Tensors) -> Callable[[Graph], Outputs]:
    """The network, with the `given` tensors in the place of its own."""
    own = {name: given[name] for name in [*dict(network.named_buffers()), DISPERSION]}
    return lambda graph: torch.func.functional_call(network, own, (graph, given))


def _forces(network: Network, given: Tensors) -> Tensors:
    graph = _AnyGraph._make(given[name] for name in Graph._fields)
    outputs, forces = with_forces(_run(network, given), graph)
    return {"values": outputs.values, "charges": outputs.charges, "forces": forces}


def _gradients(network: Network, names: list[str], given: Tensors) -> Tensors:
    weights = {name: given[name].detach().requires_grad_() for name in names}
    graph = _AnyGraph._make(given[name] for name in Graph._fields)
    labels = Labels._make(given[name] for name in Labels._fields)
    loss = Loss(forces=1, differences=1, charges=1)
    total = (loss(_run(network, given | weights), graph, labels) * given["term_weights"]).sum()
    slopes = zip(
        names, torch.autograd.grad(total, [*weights.values()], allow_unused=True), strict=True
    )
    return {SLOPE + name: slope for name, slope in slopes if slope is not None}


def _export(compute: Callable[[Tensors], Tensors], inputs: Tensors, name: str) -> None:
    """Torch exports no gradients, so they are first traced into plain operations."""

    def traced(*tensors: Tensor) -> list[Tensor]:
        found = compute(dict(zip(inputs, tensors, strict=True)))
        return [tensor.detach() for tensor in found.values()]

    def free_axes(name: str) -> dict[int, Dim]:
        if name in Graph._fields + Labels._fields:
            return {0: Dim.AUTO}
        sizes = enumerate(inputs[name].shape)
        return {axis: Dim.AUTO for axis, size in sizes if size in FREE_SIZES}

    tensors = tuple(tensor.detach().contiguous() for tensor in inputs.values())
    module = make_fx(traced, REWRITTEN, tracing_mode="symbolic")(*tensors)
    module.graph.eliminate_dead_code()
    module.recompile()
    program = torch.onnx.export(
        module.eval(),
        tensors,
        input_names=list(inputs),
        output_names=list(compute(inputs)),
        dynamic_shapes=tuple(map(free_axes, inputs)),
        verbose=False,
    )
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(FOLDER / f"{name}.onnx")


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the exporter may import ONNX Runtime
    readouts = Readouts(elements=ELEMENTS)
    network = Network(readouts, orders=ORDERS, width=WIDTH, hidden=HIDDEN, quantity="energy")
    network.initialise(unit=1.0, seed=0)
    network.float().freeze()
    frames = Frames.of([molecule(name) for name in ("biphenyl", *["CH4"] * 11)])
    pairs = Pairs(frames, readouts)
    inputs = pairs.graph()._asdict() | constants_of(network)
    _export(partial(_forces, network), inputs, "forces")
    inputs |= Labels.of(frames, pairs.room)._asdict() | {"term_weights": torch.ones(4)}
    _export(partial(_gradients, network, [*network.arranged(), DISPERSION]), inputs, "gradients")


if __name__ == "__main__":
    main()
