"""The objective's value, gradient and curvature, for users who write their own loop."""

import math
from typing import Any

import numpy as np

from gdfast._inputs.arrays import as_array, as_matrix
from gdfast._inputs.data import choose_loss
from gdfast._inputs.labels import Labels
from gdfast._inputs.options import refuse_unknown
from gdfast._inputs.weights import read_weights
from gdfast._setup import pose
from gdfast._types import Array
from gdfast.losses import Huber, Loss, Softmax


def loss_and_gradient(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = 0.0,
    *,
    loss: str | Loss = "squared",
    l1: float = 0.0,
    l2: float = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    backend: str = "auto",
    threads: int | None = None,
    **unknown: Any,
) -> tuple[float, Array, Any]:
    """The objective of `fit`, and its gradient by `coef` and by `intercept`, in one pass over X.

    The keywords are `fit`'s. Where l1 has its kink, the gradient is the least subgradient, which
    is 0 at the optimum. Labels that are class numbers (0, 1, 2...) need not all be present.

    >>> loss_and_gradient([0, 1, 2, 3], [1, 3, 2, 6], coef=[0.0])
    (12.5, array([-12.5]), -6.0)
    """
    refuse_unknown(loss_and_gradient, unknown)
    chosen = choose_loss(loss)
    if isinstance(chosen, Huber) and chosen.delta is None:
        raise ValueError(
            "only a fit can choose Huber's delta; pass loss=Huber(delta=...) or model.loss"
        )
    classes = None
    if chosen is None or chosen.is_classifier:
        classes = _class_numbers(y, len(coef) if np.ndim(coef) == 2 else 2)
        chosen = chosen or (Softmax() if np.ndim(coef) == 2 else None)
    problem, schema = pose(
        X,
        y,
        loss=chosen or loss,
        l1=l1,
        l2=l2,
        sample_weight=sample_weight,
        offset=offset,
        fit_intercept=fit_intercept,
        backend=backend,
        threads=threads,
        classes=classes,
    )
    weights = read_weights(coef, intercept, schema)
    value, gradient = problem.mean_loss(weights)
    total = float((value + problem.penalty(weights)).sum())
    problem.add_penalty_gradient(weights, gradient)
    if schema.is_flat:
        return total, gradient[0, :-1], float(gradient[0, -1])
    return total, gradient[:, :-1], gradient[:, -1]


def max_learning_rate(
    X: Any,
    *,
    l2: float = 0.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    backend: str = "auto",
    threads: int | None = None,
    **unknown: Any,
) -> float:
    """The rate above which batch descent on squared loss diverges: 2 / the largest curvature.

    >>> round(max_learning_rate([1, 2, 3, 4, 5, 6]), 7)
    0.0625618
    """
    from gdfast._solvers.space import raw_space
    from gdfast._solvers.steepness import largest_eigenvalue

    refuse_unknown(max_learning_rate, unknown)
    matrix = as_matrix(X)
    problem, _ = pose(
        matrix,
        np.broadcast_to(0.0, matrix.shape[0]),
        loss="squared",
        l1=0.0,
        l2=l2,
        sample_weight=sample_weight,
        offset=None,
        fit_intercept=fit_intercept,
        backend=backend,
        threads=threads,
    )
    curvature = largest_eigenvalue(raw_space(problem), 2.0)
    return 2.0 / curvature if curvature > 0.0 else math.inf


def _class_numbers(y: Any, count: int) -> Labels | None:
    """0 to count - 1, if every label is one of them: a batch may lack some classes."""
    labels = as_array("y", y)
    if labels.dtype.kind not in "biuf" or not labels.size or count < 2:
        return None
    if not (labels.min() >= 0 and labels.max() < count):
        return None
    return (
        None if labels.dtype.kind == "f" and (labels != np.rint(labels)).any() else np.arange(count)
    )
