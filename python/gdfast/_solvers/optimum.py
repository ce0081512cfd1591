"""The default solver: a search for each target, in shared passes over the data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gdfast._problem import Problem
from gdfast._solvers import costs, rows
from gdfast._solvers.curvature import Curvature
from gdfast._solvers.recipes import Kind
from gdfast._solvers.search import Search
from gdfast._solvers.space import Space, measure, tame
from gdfast._solvers.stages import solve
from gdfast._solvers.start import better_of, null_weights
from gdfast._training.run import Epochs, Final, Run, Wanted, one_epoch
from gdfast._types import Array
from gdfast.losses import Squared
from gdfast.optimizers import LBFGS

#: Problems up to this many cells × outputs run on to rounding error.
_SMALL = 2_000_000
_PILOT_CELLS, _PILOT_PASSES = 4_000_000, 60


def default_tol(problem: Problem) -> float:
    return 1e-4 if problem.loss.is_kinked else 1e-6 if problem.l1 else 1e-8


class Searches:
    def __init__(
        self,
        space: Space,
        start: Array,
        tol: float,
        polish: bool,
        memory: int,
        pilot: "Searches | None" = None,
    ) -> None:
        self.space = space
        problem, curvature = space.problem, Curvature(space)
        self.each = [
            Search(curvature, target, tol, polish, memory) for target in range(problem.targets)
        ]
        for search, pilot_search in zip(self.each, pilot.each if pilot else [], strict=False):
            search.inherit(pilot_search)
        starts = start.reshape(problem.targets, -1)
        self._runs = [solve(search, theta) for search, theta in zip(self.each, starts, strict=True)]
        self._asked = [next(run) for run in self._runs]
        self._call = problem.call(problem.outputs)
        self.take_pass()

    @property
    def theta(self) -> Array:
        return self._stacked([search.position.theta for search in self.each])

    @property
    def value(self) -> float:
        return sum(search.position.value for search in self.each)

    @property
    def outcome(self) -> str | None:
        outcomes = {search.outcome for search in self.each}
        return next(
            worst for worst in (None, "stalled", "separable", "converged") if worst in outcomes
        )

    def _stacked(self, thetas: list[Array]) -> Array:
        joined = thetas[0] if len(thetas) == 1 else np.concatenate(thetas)
        return joined.reshape(self.space.problem.outputs, -1)

    def finish(self, most_passes: int) -> None:
        for _ in range(most_passes):
            if self.outcome:
                return
            self.take_pass()

    def take_pass(self) -> None:
        self._call.parameters[:, 1] = [search.width for search in self.each]
        loss, gradient = self.space.evaluate(self._stacked(self._asked), self._call)
        values = self.space.problem.by_target(loss).tolist()
        gradients = gradient.reshape(len(self.each), -1)
        for target, search in enumerate(self.each):
            if search.outcome is None:
                try:
                    self._asked[target] = self._runs[target].send(
                        (values[target], gradients[target])
                    )
                except StopIteration:
                    self._asked[target] = search.position.theta


def start_searches(
    problem: Problem, init: Array, tol: float | None, memory: int = LBFGS.memory
) -> Searches:
    null = null_weights(problem)
    pilot = None if init.any() else _pilot(problem, memory)
    space = replace(pilot.space, problem=problem) if pilot else tame(measure(problem))
    polish = tol is None and problem.source.cells * problem.outputs <= _SMALL
    tol = tol or default_tol(problem)
    if pilot:
        searches = Searches(space, pilot.theta, tol, polish, memory, pilot)
        if (
            searches.value <= 2.0 * pilot.value
            or searches.value <= problem.loss_of_intercepts(null[:, -1]).sum()
        ):
            return searches
        # The sample missed rows that matter.
        space = tame(measure(problem))
    return Searches(space, better_of(space, null, init), tol, polish, memory)


def _pilot(problem: Problem, memory: int) -> Searches | None:
    """Solve a sample of the rows, if that saves passes and the sample can speak for the rest."""
    source, side = problem.source, problem.source.columns + 1
    # The larger sample saves a smooth loss one pass, and a kinked one none.
    rows_a_column = 200 if problem.loss.is_kinked else 300
    count = min(max(rows_a_column * side, 10_000), _PILOT_CELLS // side)
    if source.is_sparse or count < 20 * side or source.rows < 4 * count:
        return None
    all_rows = costs.gram_of_data(source, source.rows, side)
    if isinstance(problem.loss, Squared) and all_rows < 4.0 * costs.one_pass(source):
        return None
    sample = source.sample(count)
    weight = sample.shard.data.weight
    try:
        space = measure(replace(problem, source=sample))
    except ValueError:
        return None  # the pass over all rows will say where the bad cell is
    shares = space.reduce(rows.squared_norms) * (1.0 if weight is None else weight)
    # A column that rests on a few rows of the sample is a rare level, or has a heavy tail.
    if not space.scale.all() or not shares.max() <= 3.0 * side + sample.total_weight / 30.0:
        return None
    tol = 1e-2 if problem.loss.is_kinked else 0.02 * side / count
    pilot = Searches(space, null_weights(space.problem), tol, False, memory)
    pilot.finish(_PILOT_PASSES)
    first = pilot.each[0]
    if (
        pilot.outcome != "converged"
        or first.curvature.null_space is not None
        or first.recipe.kind < Kind.DENSE
    ):
        return None
    for search in pilot.each:
        search.refresh()
    return pilot


class _Progress(NamedTuple):
    epoch: int
    weights: Array
    value: float


class Optimum(Run):
    """An epoch is one pass; the pass that evaluates the start belongs to the first."""

    def __init__(self, problem: Problem, init: Array, tol: float | None, memory: int) -> None:
        self._problem = problem
        self._searches = start_searches(problem, init, tol, memory)
        self.space = self._searches.space
        self.state = self._progress(0)
        self.outcomes = [None]

    @property
    def epoch(self) -> int:
        return int(self.state.epoch)

    def advance(self, epochs: int, wanted: Wanted) -> Epochs:
        before, gradient = self.state, None
        if wanted.gradients:
            gradient = self._problem.mean_loss(before.weights)[1]
            self._problem.add_penalty_gradient(before.weights, gradient)
        if self._searches.outcome is None:
            self._searches.take_pass()
        self.state = self._progress(before.epoch + 1)
        self.outcomes = [self._searches.outcome]
        return one_epoch(before.value, np.nan, self.state.weights, gradient)

    def final(self, model: int) -> Final:
        is_smoothed = any(search.width for search in self._searches.each)
        return Final(self.state.weights, self.epoch, None if is_smoothed else self.state.value)

    def _progress(self, epoch: int) -> _Progress:
        return _Progress(epoch, self.space.result(self._searches.theta), self._searches.value)
