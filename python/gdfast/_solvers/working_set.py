"""Under l1 few columns are in use, so a step need only look at those and at likely newcomers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gdfast._backends.base import Backend
from gdfast._problem import Problem
from gdfast._solvers import coupled, hessians, rows
from gdfast._solvers.costs import LARGEST_SIDE
from gdfast._solvers.factors import Factor, Hessian
from gdfast._solvers.rows import Point
from gdfast._solvers.space import Space
from gdfast._types import Array, Indices, Mask


def free_scores(problem: Problem) -> int:
    """So many weights can fit the rows exactly."""
    return problem.source.rows * max(problem.classes - 1, 1)


def size_for(in_use: int, scores: int) -> int:
    size = in_use + max(64, in_use // 2)
    # Close to an exact fit each new column pushes out an old one, so progress needs more choice.
    return max(size, min(in_use + 2 * scores, LARGEST_SIDE - 1)) if 2 * in_use > scores else size


def choose(pull: Array, is_in_use: Mask, earlier: Indices, size: int) -> Indices:
    """`pull` is how far each slope exceeds l1, and minus infinity for a weight that cannot move."""
    in_use = int(np.count_nonzero(is_in_use))
    size = max(1, in_use, min(size, int(np.count_nonzero(pull > -np.inf))))
    rank = np.where(is_in_use, -np.inf, -pull)
    # Columns that were only just kept out would pull again as soon as they were forgotten.
    closest = earlier[np.argsort(rank[earlier], kind="stable")]
    rank[closest[: in_use + 2 * (size - in_use) // 5]] = -np.inf
    return np.sort(np.argpartition(rank, size - 1)[:size])


def hessian(space: Space, point: Point, gradient: Array, previous: Factor | None) -> Hessian:
    """Of the weights in use, those that pull hardest, and last the intercepts."""
    problem, (classes, side) = space.problem, point.theta.shape
    intercepts = side * np.arange(1, classes + 1) - 1
    pull = np.where(space.active, np.abs(gradient).reshape(classes, -1) - space.l1, -np.inf)
    is_in_use = point.theta != 0.0
    pull[:, -1], is_in_use[:, -1] = -np.inf, False
    earlier = previous.covered[:-classes] if isinstance(previous, Hessian) else np.arange(0)
    size = size_for(int(is_in_use.sum()), free_scores(problem))
    if not space.active[:-1].any():  # a kernel needs some column, even a constant one
        pull[0, 0] = 0.0
    covered = np.append(choose(pull.ravel(), is_in_use.ravel(), earlier, size), intercepts)

    columns, places = np.unique(covered % side, return_inverse=True)
    point = point._replace(theta=point.theta[:, columns].copy())
    if classes == 1:
        function = partial(hessians.grams, point=point, fraction=1.0)
    else:
        function = partial(
            coupled.gram_of_weights, point=point, classes=covered // side, columns=places
        )
    gram = space.reduce(partial(rows.in_pieces, partial(_on_columns, function, columns[:-1])))
    gram = gram.reshape(1, len(covered), -1)
    (matrix,), (curvature,) = hessians.from_grams(space, gram, covered % side, classes)
    if classes > 1 and problem.fit_intercept:  # a change common to the intercepts does nothing
        matrix[-classes:, -classes:] += curvature / classes
    return Hessian(matrix, curvature, covered, None if problem.l2 else free_scores(problem))


def _on_columns(function: Callable[[Backend], Array], columns: Indices, shard: Backend) -> Array:
    assert shard.shift is not None
    assert shard.scale is not None
    narrow = type(shard)(shard.data._replace(X=shard.data.X[:, columns]), shard.threads)
    return function(narrow.standardised(shard.shift[columns], shard.scale[columns]))
