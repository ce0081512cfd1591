"""The compiled core. gdfast._backends.base documents what each method computes."""

from typing import Any, TypeAlias, type_check_only

from numpy.typing import NDArray

from gdfast._types import Array, Indices, Table

_Plan: TypeAlias = tuple[int, int, int]
_Loss: TypeAlias = tuple[str, int, Array]
_Sparse: TypeAlias = tuple[Table, NDArray[Any], NDArray[Any], int]

def instruction_sets() -> list[str]: ...

@type_check_only
class _Pybind11Type(type): ...

class Dataset(metaclass=_Pybind11Type):
    def __init__(
        self,
        instruction_set: str,
        X: Table | _Sparse,
        y: Table | None,
        weight: Table | None,
        offset: Table | None,
        /,
    ) -> None: ...
    def standardised(self, shift: Array, scale: Array, /) -> Dataset: ...
    def evaluate(self, plan: _Plan, loss: _Loss, weights: Array, /) -> tuple[Array, Array]: ...
    def score(self, plan: _Plan, weights: Array, squared: bool, /) -> Array: ...
    def column_moments(self, plan: _Plan, row_weights: Array | None, /) -> Array: ...
    def pack(
        self, plan: _Plan, picks: Indices, row_weights: Array | None, packed: Array
    ) -> None: ...
    def gram(self, plan: _Plan, picks: Indices | None, row_weights: Array | None, /) -> Array: ...
    def descend(
        self,
        plan: _Plan,
        loss: _Loss,
        rule: str,
        rule_settings: Array,
        penalties: Array | None,
        fit_intercept: bool,
        batch_size: int,
        shuffle_seed: int | None,
        direct: bool,
        first_step: int,
        steps: int,
        rates: Array,
        weights: Array,
        moments: Array,
        carry: Array,
        loss_records: Array,
        weight_records: Array | None,
        gradient_records: Array | None,
    ) -> None: ...
