"""NUTS chains that share what they learn in a short warm-up, and can be continued."""

import sys
import threading
from dataclasses import dataclass

import numpy as np
from tqdm.auto import tqdm

from stanmi.engine import metric
from stanmi.engine.stan import Output, Stan
from stanmi.errors import flag, number_between, whole_number

DEPTH = 10


@dataclass(frozen=True)
class Settings:
    """How to sample. None leaves the choice to stanmi."""

    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    seed: int | None = None
    progress: bool | None = None
    target_accept: float | None = None

    def __post_init__(self) -> None:
        whole_number("chains", self.chains, 1, 64)
        for name, least, most in [("draws", 10, 10**6), ("warmup", 30, 10**5), ("seed", 0, None)]:
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least, most)
        if self.progress is not None:
            flag("progress", self.progress)
        if self.target_accept is not None:
            number_between("target_accept", self.target_accept)


@dataclass(frozen=True)
class Tuning:
    """What a family knows about sampling its models.

    `from_mode` takes the first metric from the curvature at the mode; it does not suit a posterior whose
    mode is far from its bulk. `dense` defaults to whether the model is small enough.
    """

    warmup: int = 150
    target_accept: float = 0.8
    from_mode: bool = True
    dense: bool | None = None


@dataclass
class Chains:
    """Chains at `points`, one row each. They all use one metric and step size."""

    stan: Stan
    points: np.ndarray
    rng: np.random.Generator
    bar: tqdm
    inverse_metric: np.ndarray
    step_size: float = 0.25

    def warm_up(self, iterations: int, target_accept: float, from_mode: bool) -> None:
        self.expect(iterations, "Warming up")
        dense = self.inverse_metric.ndim == 2
        if from_mode:
            modes = np.array(self.stan.each(self.stan.optimize, self.points[:2], [200, 200]))
            if dense:
                best = modes[self.stan.log_density(modes)[0].argmax()]
                self.inverse_metric = metric.from_curvature(self.stan, best)
        points, gradients = [], []
        *learning, last = _stages(iterations)
        for stage, length in enumerate(learning):
            # Shallow trees are enough to find the bulk, and keep a poor first metric cheap.
            output = self._run(length, target_accept, min(DEPTH, 5 + stage))
            points.append(output.points(self.stan.program)[:, length // 2 if stage == 0 else 0 :])
            points[-1] = points[-1].reshape(-1, self.stan.program.size)
            gradients.append(self.stan.log_density(points[-1])[1])
            recent = slice(len(points) // 2, None)
            self.inverse_metric = metric.from_draws(
                np.vstack(points[recent]), np.vstack(gradients[recent]), self.inverse_metric
            )
        self._run(last, target_accept, DEPTH)

    def draw(self, draws: int, activity: str = "Sampling") -> Output:
        self.expect(draws, activity)
        return self._run(draws, None, DEPTH)

    def expect(self, iterations: int, activity: str) -> None:
        self.bar.set_description(activity, refresh=False)
        self.bar.reset(iterations * len(self.points))

    def _run(self, iterations: int, target_accept: float | None, depth: int) -> Output:
        metric_file = self.stan.metric_file(self.inverse_metric)
        lock = threading.Lock()

        def advance(steps: int) -> None:
            with lock:
                self.bar.update(steps)

        def chain(point: np.ndarray, seed: int) -> Output:
            return self.stan.nuts(
                point,
                seed,
                iterations=iterations,
                metric=metric_file,
                step_size=self.step_size,
                depth=depth,
                target_accept=target_accept,
                advance=advance,
            )

        outputs = self.stan.each(chain, self.points, self.rng.integers(2**31, size=len(self.points)))
        output = Output(outputs[0].columns, np.stack([each.values for each in outputs]))
        self.points = output.points(self.stan.program)[:, -1]
        if target_accept is not None:
            self.step_size = float(np.exp(np.log(output["stepsize__"][:, iterations // 2 :]).mean()))
        return output


def _stages(iterations: int) -> list[int]:
    """Lengths of the stages that each end with a new metric, then of one that tunes only the step size."""
    last = min(iterations // 4, 100)
    stages, length, left = [], min(iterations // 4, 40), iterations - last
    while left >= 2.5 * length:
        stages.append(length)
        left -= length
        length = int(1.5 * length)
    return [*stages, left, last]


def progress_bar(progress: bool | None) -> tqdm:
    """By default the bar shows in terminals and notebooks, and stays out of logs."""
    shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if progress is None else progress
    return tqdm(total=1, disable=not shown, leave=False, unit=" draws")
