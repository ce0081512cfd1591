"""The C++ backend: hands arrays and a plan to ``gdfast._core``."""

import os
from typing import Self

import numpy as np

from gdfast import _core
from gdfast._backends.base import Backend, LossCall, Method, Records, State
from gdfast._backends.dataset import Dataset
from gdfast._backends.plan import (
    Plan,
    is_direct,
    padded,
    plan_gram,
    plan_pack,
    plan_pass,
    sharing_columns,
)
from gdfast._types import Array, Indices

_BEST_INSTRUCTION_SET = _core.instruction_sets()[0]
#: Past this width the Gram matrix leaves the cache, and BLAS is faster.
_WIDEST_GRAM = 320


def instruction_set() -> str:
    return os.environ.get("GDFAST_INSTRUCTION_SET") or _BEST_INSTRUCTION_SET


class CppBackend(Backend):
    name = "cpp"
    step_overhead = 30.0

    def __init__(self, data: Dataset, threads: int) -> None:
        super().__init__(data, threads)
        X, *tables = self.data
        features = (X.data, X.indices, X.indptr, self.columns) if self.layout == "sparse" else X
        self._core = _core.Dataset(instruction_set(), features, *tables)

    @classmethod
    def describe(cls) -> str:
        return (
            f"cpp, using {instruction_set()} (this CPU runs {', '.join(_core.instruction_sets())})"
        )

    def _read_as(self, shift: Array, scale: Array) -> Self:
        view = super()._read_as(shift, scale)
        view._core = self._core.standardised(shift, scale)
        return view

    def evaluate(self, loss: LossCall, weights: Array) -> tuple[Array, Array]:
        return self._core.evaluate(self._plan(len(weights)), _by_name(loss), weights)

    def score(self, weights: Array, squared: bool = False) -> Array:
        return self._core.score(self._plan(len(weights)), weights, squared)

    def column_moments(self, row_weights: Array | None) -> Array:
        return self._core.column_moments(self._plan(1), row_weights)

    def pack(self, picks: Indices, row_weights: Array | None) -> Array:
        packed = np.empty((len(picks), padded(self.columns + 1)))
        self._core.pack(plan_pack(self.extent, len(picks)), picks, row_weights, packed)
        return packed[:, : self.columns + 1]

    def gram(self, picks: Indices | None, row_weights: Array | None) -> Array:
        if self.columns > _WIDEST_GRAM or self.has_few_pairs:
            return super().gram(picks, row_weights)
        rows = self.rows if picks is None else len(picks)
        return self._core.gram(plan_gram(self.extent, rows), picks, row_weights)

    def descend(
        self, method: Method, first_step: int, rates: Array, state: State, records: Records
    ) -> None:
        steps, shuffled = state.step - first_step, method.shuffle_seed is not None
        plan = self._plan(len(state.weights), method.batch_size, steps, shuffled)
        self._core.descend(
            plan,
            _by_name(method.loss),
            method.rule.name,
            method.rule_settings,
            method.penalties,
            method.fit_intercept,
            method.batch_size,
            method.shuffle_seed,
            is_direct(self, method, plan),
            first_step,
            steps,
            rates,
            state.weights,
            state.moments,
            state.carry,
            *records,
        )

    def _plan(
        self, model_columns: int, batch_size: int = 0, steps: int = 1, shuffled: bool = False
    ) -> Plan:
        plan = plan_pass(self.extent, model_columns, batch_size, steps, shuffled)
        return sharing_columns(plan, self.extent, batch_size, steps)


def _by_name(call: LossCall) -> tuple[str, int, Array]:
    return call.loss.name, call.classes, call.parameters
