"""Injective operators beside free ones, an inverse that is no contraction, and Hohenberg-Kohn.

    python benchmarks/operators.py [universal] [inverse] [potentials]

All three take about three minutes on one core. Times are the process's CPU seconds.
"""

import argparse
import time
from itertools import count

import torch

from molscatter.models.solvers.descent import Schedule, descend
from molscatter.models.solvers.optimizer import SoapOptimizer
from molscatter.operators import InjectiveOperator, IntegralOperator, LocalInverses, NeuralOperator
from molscatter.operators.cosines import centres, expand
from molscatter.output.tables import print_table
from molscatter.studies.electrons import Box
from molscatter.studies.hohenberg_kohn import HohenbergKohn, density_errors, potential_errors

BAND, GRID = 6, 64


def relative(found, wanted):
    """Each function's error in L²."""
    return (found - wanted).flatten(1).norm(dim=1) / wanted.flatten(1).norm(dim=1)


def darcy(size):
    """Inputs (a, f), and the u with −(exp(a)u′)′ = 10 (2 + f) that is zero at both ends."""

    def integral(v):
        return (v.cumsum(2) - v / 2) / GRID

    inputs = expand(0.5 * torch.randn(size, 2, BAND) / (1 + torch.arange(BAND)), [GRID])
    resistance, flux = (-inputs[:, :1]).exp(), integral(10 * (2 + inputs[:, 1:]))
    start = (resistance * flux).sum(2, keepdim=True) / resistance.sum(2, keepdim=True)
    return inputs, integral(resistance * (start - flux))


def train(operator, inputs, outputs):
    descend(
        "training",
        optimizer=SoapOptimizer(operator.parameters()),
        schedule=Schedule(steps=600, rate=1e-2, warmup=20),
        batches=(torch.randint(len(inputs), (32,)) for _ in count()),
        backward=lambda rows: relative(operator(inputs[rows]), outputs[rows]).mean().backward(),
    )
    return operator.requires_grad_(False)


def universal():
    torch.manual_seed(0)
    seen, (inputs, outputs), rows = darcy(2000), darcy(200), []
    for width in (2, 4, 8, 16):
        errors = []
        for is_injective in (False, True):
            torch.manual_seed(1)
            operator = NeuralOperator(2, 1, (8,), width=width)
            if is_injective:
                operator = InjectiveOperator(operator, (BAND,), start=GRID - 2 * BAND)
            errors.append(relative(train(operator, *seen)(inputs), outputs).mean().item())
        back = relative(operator.inverse(operator(inputs)), inputs).max().item()
        size = sum(weight.numel() for weight in operator.parameters())
        rows.append([width, size, *errors, errors[1] / errors[0], back])
    print_table(["width", "weights", "free", "injective", "ratio", "worst left inverse"], rows)


def inverse():
    def kernel(x, y, u):
        return 60 * torch.exp(-20 * (x - y) ** 2) * (0.2 + (1 + u**2).rsqrt())

    torch.manual_seed(0)
    operator = IntegralOperator(lambda x: 1 + x, kernel)
    u = expand(torch.randn(20, 1, 8, dtype=torch.float64), [GRID])
    y, guess, start = operator(u), torch.zeros_like(u), time.process_time()
    for _ in range(20):
        guess = guess + (y - operator(guess)) / (1 + centres(GRID))
    local = LocalInverses(operator, torch.zeros_like(u[0]))
    worst = (local(y) - u).abs().max().item()
    print(f"20 fixed-point steps leave a relative error of {relative(guess, u).min():.1e} or more")
    print(
        f"local inverses: at most {worst:.1e}, with {len(local.anchors)} anchors "
        f"for {len(u)} functions, in {time.process_time() - start:.1f} s"
    )


def potentials():
    torch.manual_seed(0)
    box, start = Box(), time.process_time()
    seen, others = box.wells(1000, seed=0), box.wells(200, seed=1)
    pairs = seen.potentials(32), seen.densities(32)
    solved, operator = time.process_time(), HohenbergKohn(box)
    operator.fit(*pairs)
    print(f"solved in {solved - start:.0f} s, trained in {time.process_time() - solved:.0f} s")
    rows = []
    for title, model in [("trained", operator), ("untrained", HohenbergKohn(box))]:
        for points in (32, 128):
            v, rho = (torch.from_numpy(f(points)) for f in (others.potentials, others.densities))
            with torch.no_grad():
                errors = density_errors(model(v), rho), potential_errors(model.inverse(rho), v, rho)
            rows.append([title, points, *(f(e).item() for e in errors for f in (torch.mean, max))])
    print_table(["operator", "points", "density", "worst", "potential", "worst"], rows)
    few, finer = (each.wells(5, seed=1).densities(32) for each in (box, Box(orbitals=20)))
    change = density_errors(torch.from_numpy(few), torch.from_numpy(finer)).max()
    print(f"20 orbitals in place of {box.orbitals} move a density by at most {change:.0e}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (universal, inverse, potentials)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    for name in parser.parse_args().parts or parts:
        parts[name]()
