"""The Numba backend: lays out a job's arrays, and runs compiled stages over them."""

from typing import Any

import numba
import numpy as np

from gdfast._backends.base import LossCall, Method, Records, State
from gdfast._backends.numba import dense, formulas, loop, passes, row_steps, sparse, team
from gdfast._backends.numba.job import FIELDS
from gdfast._backends.numba.lanes import LANES
from gdfast._backends.numpy import NumpyBackend
from gdfast._backends.plan import LOOKAHEAD, PADDING, Plan, is_direct, padded, plan_pass
from gdfast._backends.shuffle import split
from gdfast._types import Array, Table

_LEAST_WINDOW = 1024
#: Cells × model columns that take long enough for Ctrl-C to matter.
_LONG_PASS = 3e8


class NumbaBackend(NumpyBackend):
    """It leaves `pack` and `gram` to NumPy and BLAS, which spend their time in compiled code."""

    name = "numba"
    step_overhead = 40.0

    @classmethod
    def describe(cls) -> str:
        return f"numba {numba.__version__}"

    def evaluate(self, loss: LossCall, weights: Array) -> tuple[Array, Array]:
        plan = plan_pass(self.extent, len(weights))
        job = self._gradient_job(plan, loss, weights, self.rows)
        self._run(passes.stage("lead"), plan, job)
        return job["parts"][: len(weights), -1].copy(), job["parts"][
            : len(weights), : self.columns + 1
        ].copy()

    def score(self, weights: Array, squared: bool = False) -> Array:
        plan, scores = plan_pass(self.extent, len(weights)), np.empty((self.rows, len(weights)))
        job = self._job(plan, len(weights))
        job.update(
            task=passes.stage("scores"),
            score=self._score_stage(squared),
            weights=self._padded(weights),
            out=scores,
        )
        self._run(passes.stage("lead"), plan, job)
        return scores

    def column_moments(self, row_weights: Array | None) -> Array:
        plan = plan_pass(self.extent, 1)
        job = self._job(plan, 2)
        job.update(
            task=passes.stage("moments"),
            accumulate=self._accumulate_stage(),
            squared_accumulate=self._accumulate_stage(squared=True),
            parts=self._parts(plan, 2, self.rows),
            row_weights=None if row_weights is None else np.ascontiguousarray(row_weights),
        )
        self._run(passes.stage("lead"), plan, job)
        moments: Array = job["parts"][:2, : self.columns].copy()
        return moments

    def descend(
        self, method: Method, first_step: int, rates: Array, state: State, records: Records
    ) -> None:
        count, length = state.weights.shape
        steps, size, is_shuffled = (
            state.step - first_step,
            method.batch_size,
            method.shuffle_seed is not None,
        )
        plan = plan_pass(self.extent, count, size, steps, is_shuffled)
        direct = is_direct(self, method, plan)
        is_lazy = (
            direct
            and self.layout == "sparse"
            and method.penalties is not None
            and method.penalties[1, 0] != 0.0
        )
        by_rows = direct and size == count == 1 and self.layout == "rows"
        if direct:
            block_rows = row_steps.RUN if by_rows else padded(size)
            plan = Plan(block_rows, block_rows, 1)
        job = self._gradient_job(plan, method.loss, state.weights, size, is_shuffled, bool(is_lazy))
        job.update(
            loss_records=records.loss,
            weight_records=records.weights,
            gradient_records=records.gradients,
            rule_settings=np.ascontiguousarray(method.rule_settings),
            carry=state.carry,
            fit_intercept=method.fit_intercept,
            batch_size=size,
            first_step=first_step,
            steps=steps,
            rates=np.ascontiguousarray(rates),
            rate_stride=len(rates) > 1,
        )
        if method.penalties is not None:
            job["l1"], job["l2"] = self._padded(method.penalties)
        if by_rows:
            shape = self._shape(False, is_shuffled)
            job["row_steps"] = row_steps.row_steps_stage(shape, method.loss.loss.name)
        if is_lazy:
            job.update(is_lazy=True, growth=np.zeros(count))
        if not direct:
            moments = self._padded(state.moments.reshape(2 * count, length))
            job.update(update=formulas.update_stage(method.rule.name), moments=moments)
        if is_shuffled:
            # Prefetch the same rows of the next batch, which this thread is likely to be given.
            row_bytes = self.extent.cells_a_row * self.extent.cell_bytes
            lead = size if size * row_bytes <= 1 << 18 and size <= 256 else plan.block_rows
            lead = max(lead, min(16, 8192 // row_bytes), 1)
            window = min(self.rows, -(-max(_LEAST_WINDOW, 8 * lead) // size) * size)
            job.update(
                seed=method.shuffle_seed,
                window=window,
                lead=lead,
                order=np.zeros(window + lead + LOOKAHEAD, np.int64),
            )
            job["low_bits"], job["high_count"] = split(self.rows)
        self._run(loop.loop_stage(direct, is_shuffled), plan, job)
        state.weights[:] = job["weights"][:, :length]
        if not direct:
            state.moments[:] = moments[:, :length].reshape(state.moments.shape)

    def _gradient_job(
        self,
        plan: Plan,
        loss: LossCall,
        weights: Array,
        rows: int,
        is_picked: bool = False,
        with_norm: bool = False,
    ) -> dict[str, Any]:
        job = self._job(plan, len(weights))
        job.update(
            {name: _table(getattr(self.data, name)) for name in ("y", "weight", "offset")},
            task=passes.stage("gradients"),
            score=self._score_stage(is_picked=is_picked),
            loss=formulas.loss_stage(loss.loss.name),
            accumulate=self._accumulate_stage(is_picked=is_picked, with_norm=with_norm),
            classes=loss.classes,
            parameters=np.ascontiguousarray(loss.parameters),
            weights=self._padded(weights),
            parts=self._parts(plan, len(weights), rows),
            batch_count=rows,
        )
        return job

    def _job(self, plan: Plan, model_columns: int) -> dict[str, Any]:
        X, scratch_size = self.data.X, passes.scratch_size(model_columns, plan.block_rows)
        job: dict[str, Any] = {
            "rows": self.rows,
            "columns": self.columns,
            "batch_count": self.rows,
            "model_columns": model_columns,
            "stride": self._stride,
            "block_rows": plan.block_rows,
            "part_rows": plan.part_rows,
            "score_stride": plan.block_rows,
            "scratch_size": scratch_size,
            "scratch": _aligned_zeros(plan.threads, scratch_size),
            "team": team.new_counters(),
        }
        if self.layout == "sparse":
            job.update(values=X.data, indices=X.indices, row_starts=X.indptr)
        else:
            job.update(values=X, row_stride=X.strides[self.layout == "columns"] // X.itemsize)
        if self.shift is not None and self.scale is not None:
            job["shift"], job["scale"] = self._padded(np.stack([self.shift, self.scale]))
        return job

    def _run(self, lead: Any, plan: Plan, job: dict[str, Any]) -> None:
        record = np.array([_as_integer(job.get(name, 0)) for name in FIELDS], dtype=np.int64)
        work = self.data.X.size / self.rows * job["batch_count"] * job["model_columns"]
        team.run(lead, record.ctypes.data, job["team"], plan.threads, work > _LONG_PASS)

    @property
    def _stride(self) -> int:
        """Rows of weights and of sums; the last cell of a row of sums is the loss's."""
        return padded(self.columns + 1) + PADDING

    def _padded(self, rows: Array) -> Array:
        copy = _aligned_zeros(len(rows), self._stride)
        copy[:, : rows.shape[1]] = rows
        return copy

    def _parts(self, plan: Plan, model_columns: int, rows: int) -> Array:
        return _aligned_zeros(-(-rows // plan.part_rows) * model_columns, self._stride)

    def _reading(self, squared: bool) -> int:
        return dense.SQUARED if squared else dense.RAW if self.shift is None else dense.STANDARDISED

    def _shape(self, squared: bool, is_picked: bool) -> dense.Shape:
        by_rows, vectors = self.layout == "rows", -(-self.columns // LANES)
        is_narrow = by_rows and vectors <= dense.MOST_NARROW_VECTORS and not squared
        return dense.Shape(
            self.data.X.itemsize, by_rows, self._reading(squared), is_picked, vectors * is_narrow
        )

    def _score_stage(self, squared: bool = False, is_picked: bool = False) -> Any:
        if self.layout != "sparse":
            return dense.score_stage(self._shape(squared, is_picked))
        return sparse.score_stage(
            self.data.X.dtype, self.data.X.indices.dtype, self._reading(squared)
        )

    def _accumulate_stage(
        self, squared: bool = False, is_picked: bool = False, with_norm: bool = False
    ) -> Any:
        if self.layout != "sparse":
            return dense.accumulate_stage(self._shape(squared, is_picked))
        return sparse.accumulate_stage(
            self.data.X.dtype, self.data.X.indices.dtype, self._reading(squared), with_norm
        )


def _aligned_zeros(rows: int, length: int) -> Array:
    memory = np.zeros(rows * length + PADDING)
    skip = -memory.ctypes.data // 8 % PADDING
    return memory[skip : skip + rows * length].reshape(rows, length)


def _table(table: Table | None) -> Any:
    """As `formulas.fetch` reads it. The dataset keeps the table itself alive."""
    if table is None:
        return None
    columns = table[:, None] if table.ndim == 1 else table
    strides = (stride // table.itemsize for stride in columns.strides)
    return np.array([table.ctypes.data, table.itemsize, columns.shape[1], *strides])


def _as_integer(value: Any) -> int:
    if isinstance(value, int):
        return value
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return 0 if value is None else int(value.address)
