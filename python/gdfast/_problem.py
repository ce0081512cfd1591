"""An objective on some data."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gdfast._backends.base import Backend, LossCall
from gdfast._sources.base import Source
from gdfast._types import Array
from gdfast.losses import Loss, Softmax


@dataclass(frozen=True)
class Problem:
    """Weights are ``(models · outputs, columns + 1)``, with the intercept last."""

    source: Source
    loss: Loss
    #: Targets, or the classes of a softmax.
    outputs: int
    l1: float = 0.0
    l2: float = 0.0
    fit_intercept: bool = True

    @property
    def classes(self) -> int:
        """Outputs that one row's loss couples."""
        return self.outputs if isinstance(self.loss, Softmax) else 1

    @property
    def targets(self) -> int:
        """Independent problems."""
        return self.outputs // self.classes

    @property
    def is_penalised(self) -> bool:
        return self.l1 > 0.0 or self.l2 > 0.0

    def zeros(self) -> Array:
        return np.zeros((self.outputs, self.source.columns + 1))

    def by_target(self, by_output: Array) -> Array:
        """Adds up each target's outputs, which lie along the last axis."""
        sums: Array = by_output.reshape(*by_output.shape[:-1], self.targets, self.classes).sum(-1)
        return sums

    def call(self, model_columns: int) -> LossCall:
        """The true loss, with no smoothing."""
        parameters = np.zeros((model_columns, 2))
        if self.loss.shape:
            parameters.reshape(-1, self.outputs, 2)[:, :, 0] = self.loss.shape
        return LossCall(self.loss, self.classes, parameters)

    def mean_loss(self, weights: Array, call: LossCall | None = None) -> tuple[Array, Array]:
        """The loss and its gradient for each model column, without penalties."""
        call = call or self.call(len(weights))
        loss, gradient = self.source.reduce(partial(evaluate, call=call, weights=weights))
        self.source.confirm(bool(np.isfinite(gradient).all() and np.isfinite(loss).all()))
        loss /= self.source.total_weight
        gradient /= self.source.total_weight
        if not self.fit_intercept:
            gradient[:, -1] = 0.0
        return loss, gradient

    def loss_of_intercepts(self, intercepts: Array) -> Array:
        """The loss with every coefficient at zero, which takes no pass over X."""
        function = partial(
            _evaluate_intercepts, call=self.call(len(intercepts)), intercepts=intercepts
        )
        return self.source.reduce(function) / self.source.total_weight

    def penalty(self, weights: Array) -> Array | float:
        if not self.is_penalised:
            return 0.0
        size = np.abs(weights[..., :-1])
        penalty: Array = (size * (self.l1 + self.l2 * size)).sum(axis=-1)
        return penalty

    def objective(self, weights: Array) -> Array:
        """For each model column."""
        return self.mean_loss(weights)[0] + self.penalty(weights)

    def add_penalty_gradient(self, weights: Array, gradient: Array) -> Array:
        """In place. At l1's kink it takes the least subgradient, which is 0 at the optimum."""
        if self.is_penalised:
            coef = weights[..., :-1]
            gradient[..., :-1] = least_subgradient(
                coef, gradient[..., :-1] + 2.0 * self.l2 * coef, self.l1
            )
        return gradient


def least_subgradient(weights: Array, gradient: Array, l1: Array | float) -> Array:
    return gradient + np.where(weights == 0.0, -np.clip(gradient, -l1, l1), l1 * np.sign(weights))


def evaluate(shard: Backend, call: LossCall, weights: Array) -> tuple[Array, Array]:
    return shard.evaluate(call, weights)


def _evaluate_intercepts(shard: Backend, call: LossCall, intercepts: Array) -> Array:
    assert shard.data.y is not None
    stand_in = shard.on(shard.data._replace(X=shard.data.y[:, :1]))
    return stand_in.evaluate(call, np.column_stack([np.zeros_like(intercepts), intercepts]))[0]
