"""Finding a signal that has given coefficients, by gradient descent (Bruna and Mallat 2013)."""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.scattering.precision import full_precision
from molscatter.scattering.signals import flat_signals

type Loss = Callable[[Tensor], Tensor]

FAINT = 1e-4  # of the largest coefficient; a smaller one is matched to that size, not to its own
EVENNESS = 0.25  # a path's errors are divided by its size to this power
LAST_SMOOTHING = 0.006
SPLICED = 0.2  # of the steps, to mend the seams between two attempts
ANNEALED = 0.8  # of the steps
WHITENED_ROUNDS = (0.04, 0.04, 0.08, 0.84)  # shares of the steps; each measures the spectrum anew
SMOOTHED_BINS = 8  # a choice: the width over which that spectrum is averaged


class _Schedule(NamedTuple):
    """How an annealing starts."""

    rate: float
    """Adam's, in units of the signal."""
    smoothing: float
    evenness: float


# The attempts take these in turn. On photographs and textures of 32 to 96 pixels, each was at
# times the best of those tried, and they failed in different places.
SCHEDULES = (
    _Schedule(rate=0.4, smoothing=1.3, evenness=0.25),
    _Schedule(rate=0.4, smoothing=1.3, evenness=-0.5),
    _Schedule(rate=0.8, smoothing=0.05, evenness=-1),
    _Schedule(rate=0.4, smoothing=0.15, evenness=0),
)


class Synthesis(NamedTuple):
    """What `synthesize` found."""

    signal: Any
    """A tensor or a NumPy array, as the coefficients were."""
    mismatch: float
    """The relative error of its coefficients, as a root mean square."""


@full_precision()
@torch.inference_mode(False)
def synthesize(
    transform: Callable[[Tensor], Tensor],
    coefficients: Tensor | NDArray[Any],
    *,
    start: Tensor | NDArray[Any] | None = None,
    nonnegative: bool = False,
    steps: int = 600,
    attempts: int | None = None,
    tolerance: float = 1e-4,
    seed: int = 0,
) -> Synthesis:
    """Descend from white noise to a signal that has these coefficients.

    Where they determine the signal, that recovers it, up to the transform's symmetries. From
    moments it draws a new texture. Moments and other global coefficients are each matched relative
    to their own size. For coefficients with positions, an annealing finds a smooth signal first.

    Args:
        transform: A scattering transform, its `moments`, or another differentiable function.
        coefficients: What `transform` should give for one signal. The descent runs on their device.
        start: A signal to refine, in place of the noise and the annealing. A function that does
            not belong to a transform needs one.
        nonnegative: Whether the signal has no negative values, as a density or a shape.
        steps: The most steps of each descent.
        attempts: The most descents from new noise, since one can stall. The best is kept, place by
            place if the coefficients have positions. By default 4 for those, and otherwise 1.
        tolerance: The mismatch at which it stops.
        seed: For the noise.

    Raises:
        MolscatterError: If the coefficients are not finite, or not of the transform's shape.
    """
    wanted = _finite("coefficients", coefficients)
    if not (tolerance > 0 and steps >= 1 and (attempts is None or attempts >= 1)):
        raise MolscatterError("steps and attempts must be at least 1, and tolerance above 0")
    given = None if start is None else _finite("start", start).to(wanted)
    if given is not None and nonnegative and given.min() < 0:
        raise MolscatterError("the start has negative values, but the signal is to have none")
    shape = _signal_shape(transform) if given is None else tuple(given.shape)
    has_positions = wanted.ndim > len(shape)
    sizes = _path_sizes(wanted, evenness=EVENNESS) if has_positions else _own_sizes(wanted)
    random = np.random.default_rng(seed)

    def errors(signal: Tensor) -> Tensor:
        return _checked(transform(signal), wanted) - wanted

    def loss(signal: Tensor) -> Tensor:
        return (errors(signal) / sizes).square().mean()

    def bounded(signal: Tensor) -> Tensor:
        """Below the tolerance its gradient is zero, which ends a descent."""
        return loss(signal).clamp(min=tolerance**2)

    refine = partial(_refined, bounded, nonnegative=nonnegative)

    def attempt(schedule: _Schedule) -> Tensor:
        if given is not None:
            return refine(given, steps=steps)
        noise = torch.from_numpy(random.normal(size=shape)).to(wanted)
        noise = noise.abs() if nonnegative else noise
        found = _checked(transform(noise), wanted).abs()
        if not wanted.any():
            return torch.zeros_like(noise)
        if has_positions:
            unit, annealed = _rms(wanted) / _rms(found), int(ANNEALED * steps)
            first = _annealed(
                errors,
                wanted,
                noise,
                schedule=schedule,
                unit=unit,
                nonnegative=nonnegative,
                steps=annealed,
            )
            return refine(first, steps=steps - annealed)
        signal = noise * (sizes / found).nanmedian()
        if nonnegative:
            return refine(signal, steps=steps)
        for share in WHITENED_ROUNDS:
            signal = _whitened_descent(bounded, signal, steps=ceil(share * steps))
        return signal

    def judged(signal: Tensor) -> Synthesis:
        mismatch = loss(signal).sqrt().item()
        if not np.isfinite(mismatch):
            raise MolscatterError("the transform gave NaN or infinity during the descent")
        return Synthesis(signal=signal, mismatch=mismatch)

    best = judged(attempt(SCHEDULES[0]))
    if attempts is None:
        attempts = len(SCHEDULES) if has_positions else 1
    for number in range(1, attempts if given is None else 1):
        if best.mismatch <= tolerance:
            break
        found = [best, judged(attempt(SCHEDULES[number % len(SCHEDULES)]))]
        if wanted.ndim == len(shape) + 1:  # the positions are a grid over the signal
            spliced = _spliced(lambda x: errors(x) / sizes, found[0].signal, found[1].signal)
            found.append(judged(refine(spliced, steps=ceil(SPLICED * steps))))
        best = min(found, key=lambda each: each.mismatch)
    return best if isinstance(coefficients, Tensor) else best._replace(signal=best.signal.numpy())


@full_precision()
def descend(loss: Loss, start: Tensor, steps: int) -> Tensor:
    """The values that L-BFGS reaches from `start`, on a positive loss."""
    values = start.detach().clone(memory_format=torch.contiguous_format).requires_grad_()
    optimizer = torch.optim.LBFGS(
        [values],
        max_iter=steps,
        history_size=60,
        tolerance_change=1e-9,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Tensor:
        # The logarithm keeps the first steps short, and the last ones from looking converged.
        value = loss(values).log()
        (values.grad,) = torch.autograd.grad(value, values)
        return value.detach()

    optimizer.step(closure)
    return values.detach()


def _refined(loss: Loss, start: Tensor, nonnegative: bool, steps: int) -> Tensor:
    """A signal without negative values is the square of the free ones."""
    unit = start.abs().max().item() or 1  # the descent's tolerances suit values near one

    def signal(values: Tensor) -> Tensor:
        return unit * (values.square() if nonnegative else values)

    first = (start / unit).sqrt() if nonnegative else start / unit
    return signal(descend(lambda values: loss(signal(values)), first, steps=steps))


def _whitened_descent(loss: Loss, start: Tensor, steps: int) -> Tensor:
    """Each frequency moves in proportion to its amplitude, since a texture's span many decades."""
    from scipy.ndimage import gaussian_filter  # slow to import

    power = torch.fft.fftn(start - start.mean(), norm="ortho").abs().square().double().cpu().numpy()
    smooth = gaussian_filter(power, SMOOTHED_BINS ** (1 / start.ndim), mode="wrap")
    amplitudes = torch.from_numpy(np.sqrt(smooth[..., : start.shape[-1] // 2 + 1])).to(start)

    def signal(change: Tensor) -> Tensor:
        return start + torch.fft.irfftn(torch.fft.rfftn(change) * amplitudes, s=start.shape)

    return signal(
        descend(lambda change: loss(signal(change)), torch.zeros_like(start), steps=steps)
    )


@torch.enable_grad()
def _annealed(
    errors: Callable[[Tensor], Tensor],
    wanted: Tensor,
    noise: Tensor,
    *,
    schedule: _Schedule,
    unit: float,
    nonnegative: bool,
    steps: int,
) -> Tensor:
    """Adam with falling steps, and a falling penalty on the signal's slopes.

    A modulus hides the sign of each detail, and a plain descent settles on wrong ones. Here the
    coarse scales come first and lend the finer ones their signs, and long steps undo mistakes.
    """
    values = (0.02 * noise).requires_grad_()
    optimizer = torch.optim.Adam([values], betas=(0.9, 0.99))
    for step in range(steps):
        progress = step / steps
        optimizer.param_groups[0]["lr"] = schedule.rate * (1 - progress)
        smoothing = schedule.smoothing * (LAST_SMOOTHING / schedule.smoothing) ** progress
        slopes = sum(values.diff(dim=axis).square().sum() for axis in range(values.ndim))
        sizes = _path_sizes(
            wanted,
            evenness=schedule.evenness + (EVENNESS - schedule.evenness) * min(2 * progress, 1),
        )
        total = (
            errors(unit * values) / sizes
        ).square().mean() + smoothing * slopes / values.numel()
        (values.grad,) = torch.autograd.grad(total.log(), values)
        optimizer.step()
        if nonnegative:
            values.detach().clamp_(min=FAINT)  # the root of zero could never move again
    return unit * values.detach()


def _spliced(errors: Callable[[Tensor], Tensor], first: Tensor, second: Tensor) -> Tensor:
    """At each place, whichever signal matches the coefficients better there."""
    from scipy.ndimage import gaussian_filter, zoom

    gain = (errors(first).square() - errors(second).square()).sum(dim=0).cpu().numpy()
    gain = zoom(gaussian_filter(gain, 1), np.divide(first.shape, gain.shape), order=1)
    return torch.where(torch.from_numpy(gain > 0).to(first.device), second, first)


def _own_sizes(coefficients: Tensor) -> Tensor:
    return coefficients.abs().clamp(min=FAINT * coefficients.abs().max().item() or 1)


def _path_sizes(coefficients: Tensor, evenness: float) -> Tensor:
    """One for each path, such that the coefficients over them have a root mean square of one."""
    positions = tuple(range(1, coefficients.ndim))
    sizes = _own_sizes(coefficients.square().mean(dim=positions, keepdim=True).sqrt()) ** evenness
    return sizes * (_rms(coefficients / sizes) or 1)


def _rms(values: Tensor) -> float:
    return values.square().mean().sqrt().item()


def _finite(name: str, values: Tensor | NDArray[Any]) -> Tensor:
    shape = tuple(values.shape) if isinstance(values, Tensor | np.ndarray) else ()
    if not shape or 0 in shape:
        raise MolscatterError(f"the {name} must be one tensor or array, and not empty")
    tensor = flat_signals(values, shape[-1:])[0].detach().view(shape)
    if not tensor.isfinite().all():
        raise MolscatterError(f"there is NaN or infinity in the {name}")
    return tensor


def _signal_shape(transform: Callable[[Tensor], Tensor]) -> tuple[int, ...]:
    owner = getattr(transform, "__self__", transform)
    shape = getattr(owner, "signal_shape", None) or getattr(owner, "shape", None)
    if shape is None:
        raise MolscatterError("the function does not say its signals' shape; give a `start`")
    return tuple(shape)


def _checked(found: Tensor, wanted: Tensor) -> Tensor:
    if not isinstance(found, Tensor):
        raise MolscatterError("the transform must give one tensor; set its out_type to 'array'")
    if found.shape != wanted.shape:
        raise MolscatterError(
            f"the transform gives coefficients of shape {tuple(found.shape)}, not "
            f"{tuple(wanted.shape)}; a texture needs its `moments`"
        )
    return found
