"""The Hessian of a softmax, with the coupling between its classes."""

from functools import partial

import numpy as np
from scipy.linalg import block_diag

from gdfast._backends.base import Backend
from gdfast._solvers import rows
from gdfast._solvers.hessians import from_grams
from gdfast._solvers.rows import Point
from gdfast._solvers.space import Space
from gdfast._types import Array, Indices


def softmax_hessian(space: Space, point: Point, fraction: float) -> tuple[Array, float]:
    classes, side = point.theta.shape
    function = partial(_class_coupling, point=point, fraction=fraction)
    coupling = space.reduce(partial(rows.in_pieces, function))
    coupling *= block_diag(*np.ones((classes, side, side))) == 0.0
    # A class's own block is the sum of its couplings. As p(1 - p) it would lose a tiny 1 - p.
    grams = coupling.reshape(classes, side, classes, side).sum(axis=2)
    blocks, curvatures = from_grams(space, grams, slice(None))
    active = np.tile(space.active, classes)
    hessian = coupling * np.outer(active, active) / -space.problem.source.total_weight
    hessian += block_diag(*blocks)
    # Adding the same weights to every class changes nothing. Curvature in that direction makes
    # the matrix definite and leaves the others alone; l1 does tell such coefficients apart.
    common = blocks.mean(axis=0)
    if space.problem.l1:
        common = np.diag(np.append(np.zeros(side - 1), common[-1, -1]))
    hessian += np.tile(common / classes, (classes, classes))
    return hessian, float(curvatures.mean())


def _class_coupling(shard: Backend, point: Point, fraction: float) -> Array:
    picks, weights, probabilities = rows.curved_rows(shard, point, fraction)
    assert weights is not None
    assert probabilities is not None
    # Takes the curvature back out of the weights. Its floor only makes them smaller.
    spread = (probabilities * (1.0 - probabilities)).sum(axis=1)
    row_weights = weights.sum(axis=1) / np.maximum(spread, 1e-15)
    probabilities = np.maximum(probabilities, 1e-30)  # no class may lose all its curvature
    coupling, done = np.zeros((point.theta.size, point.theta.size)), 0
    for block in shard.packed_blocks(picks, row_weights):
        for part in np.array_split(block, -(-len(block) // 1024)):
            products = probabilities[done : done + len(part), :, None] * part[:, None, :]
            products = products.reshape(len(part), -1)
            coupling += products.T @ products
            done += len(part)
    return coupling


def gram_of_weights(shard: Backend, point: Point, classes: Indices, columns: Indices) -> Array:
    """Summed over rows, for the weights that those classes give to those columns."""
    chances = point.loss.mean(rows.scores_and_targets(shard, point)[0])
    rest = chances @ (1.0 - np.eye(len(point.theta)))  # 1 - p, to all its digits
    within, between = np.zeros((2, len(columns), len(columns)))
    done = 0
    for block in shard.packed_blocks(None, shard.data.weight):
        cells, span = block[:, columns], slice(done, done + len(block))
        spread = cells * np.sqrt(chances[span] * rest[span] + 1e-30)[:, classes]
        cells *= chances[span][:, classes]
        within += spread.T @ spread
        between -= cells.T @ cells
        done += len(block)
    return np.where(classes == classes[:, None], within, between)
