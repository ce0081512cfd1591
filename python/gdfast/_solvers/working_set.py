"""Under l1 few columns are in use, so a step need only look at those and at likely newcomers."""

import numpy as np

from gdfast._solvers.costs import LARGEST_SIDE
from gdfast._types import Array, Indices, Mask


def size_for(in_use: int, rows: int) -> int:
    size = in_use + max(64, in_use // 2)
    # Close to an exact fit each new column pushes out an old one, so progress needs more choice.
    return max(size, min(in_use + 2 * rows, LARGEST_SIDE - 1)) if 2 * in_use > rows else size


def choose(pull: Array, is_in_use: Mask, earlier: Indices, size: int) -> Indices:
    """`pull` is how far each slope exceeds l1, and minus infinity for a weight that cannot move."""
    in_use = int(np.count_nonzero(is_in_use))
    size = max(1, in_use, min(size, int(np.count_nonzero(pull > -np.inf))))
    rank = np.where(is_in_use, -np.inf, -pull)
    # Columns that were only just kept out would pull again as soon as they were forgotten.
    closest = earlier[np.argsort(rank[earlier], kind="stable")]
    rank[closest[: in_use + 2 * (size - in_use) // 5]] = -np.inf
    return np.sort(np.argpartition(rank, size - 1)[:size])
