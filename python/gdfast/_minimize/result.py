"""What `minimize` returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gdfast._history import FunctionHistory
from gdfast._minimize.function import Function
from gdfast._training.driver import Ending

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result:
    """Where a run of `gdfast.minimize` ended, and how it got there."""

    def __init__(self, function: Function, optimizer: str, ending: Ending) -> None:
        """Not for users."""
        final, log = ending.final, ending.log
        #: A float, or a float64 array in the shape of ``x0``.
        self.x: Any = function.for_user(final.weights)
        #: ``"converged"`` only if the ``tol`` test held; otherwise what ended the run.
        self.stop_reason = ending.reason
        self.epochs_run, self.steps_run, self.optimizer = ending.epochs, final.steps, optimizer
        path = log.get("weights")
        self.history = FunctionHistory(
            log.get("loss", np.zeros(0)),
            log.get("learning_rate", np.zeros(0)),
            log.get("validation_loss"),
            None if path is None else path.reshape(len(path), *function.shape),
        )
        self._final_loss: float | Callable[[], float] = (
            (lambda: function.value(final.weights)) if final.objective is None else final.objective
        )
        # Only a path plot needs the function, which holds all of the data.
        self._function = function if final.weights.size <= 2 else None
        self._ending = ending

    @property
    def final_loss(self) -> float:
        """The function's value at `x`, over all the data."""
        if callable(self._final_loss):
            with np.errstate(all="ignore"):
                self._final_loss = self._final_loss()
        return self._final_loss

    def plot(
        self, ax: "Axes | None" = None, *, kind: str = "auto", label: str | None = None
    ) -> "Axes":
        """Draw the run on matplotlib axes, and return them. Needs the extra ``plot``.

        `kind` "loss" is the loss by epoch. "path" is the way over the function's curve or
        contours, and is what "auto" means if `x` has one or two entries. `label` names the run in
        the legend.
        """
        from gdfast._plots import plot_result

        return plot_result(self, ax, kind, label)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the function behind, since a lambda cannot be pickled."""
        return {**vars(self), "_final_loss": self.final_loss, "_function": None}

    def __repr__(self) -> str:
        x = np.array2string(np.asarray(self.x), precision=6, threshold=12, prefix=" " * 14)
        return (
            f"gdfast.minimize by {self.optimizer}\n"
            f"  stop_reason {self.stop_reason}\n"
            f"  epochs_run  {self.epochs_run:,}\n"
            f"  final_loss  {self.final_loss:.6g}\n"
            f"  x           {x}"
        )
