"""A trained model."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdfast import _backends
from gdfast._backends.base import Backend
from gdfast._backends.dataset import Dataset
from gdfast._backends.threads import choose_threads
from gdfast._history import History
from gdfast._inputs import data, frames
from gdfast._inputs.cells import require_finite
from gdfast._inputs.data import Schema
from gdfast._inputs.labels import Labels
from gdfast._inputs.options import Settings, read_controls
from gdfast._problem import Problem
from gdfast._sources.base import InMemory
from gdfast._stop import Stop
from gdfast._summary import summarise
from gdfast._training.driver import Ending
from gdfast._types import Array
from gdfast._updating.seen import Seen, Updates
from gdfast.losses import Hinge, Loss

#: On fewer cells, counting the CPUs would cost as much as the work.
_CELLS_FOR_THREADS = 10_000
#: What scikit-learn calls our attributes.
_OUR_NAMES = {
    "coef_": "coef",
    "intercept_": "intercept",
    "classes_": "classes",
    "n_iter_": "epochs_run",
    "feature_names_in_": "feature_names",
    "score": "evaluate",
    "loss_curve_": "history.loss",
}


class Model:
    """What `gdfast.fit` returns: the weights, and an account of the run that found them."""

    def __init__(
        self,
        schema: Schema,
        settings: Settings,
        ending: Ending,
        final_loss: float | Callable[[], float],
        backend: str,
        seen: Seen,
        updates: Updates | None = None,
    ) -> None:
        """Not for users. A function for `final_loss` puts off a pass that nobody may want."""
        self._schema, self._settings, self._ending = schema, settings, ending
        self._final_loss, self._seen, self._updates = final_loss, seen, updates
        #: The backend that trained it.
        self.backend = backend

    @property
    def coef(self) -> Array:
        """``(features,)``; ``(outputs, features)`` for a 2-D y and for softmax."""
        coef: Array = self._for_user(self._ending.final.weights[:, :-1])
        return coef

    @property
    def intercept(self) -> Any:
        """A float, or an array with an entry for each row of a 2-D `coef`."""
        return self._for_user(self._ending.final.weights[:, -1])

    @property
    def final_loss(self) -> float:
        """The objective at these weights, penalties included."""
        if callable(self._final_loss):
            self._final_loss = self._final_loss()
        return self._final_loss

    @property
    def history(self) -> History:
        log = self._ending.log
        coef = intercept = None
        if (weights := log.get("weights")) is not None:
            weights = weights[:, 0] if self._schema.is_flat else weights
            coef, intercept = weights[..., :-1], weights[..., -1]
        loss, rate = (log.get(name, np.zeros(0)) for name in ("loss", "learning_rate"))
        return History(loss, rate, log.get("validation_loss"), coef, intercept)

    @property
    def stop_reason(self) -> str:
        """``"converged"`` only if the ``tol`` test held; otherwise what ended the run."""
        return self._ending.reason

    @property
    def epochs_run(self) -> int:
        return self._ending.epochs

    @property
    def steps_run(self) -> int:
        return self._ending.final.steps

    @property
    def optimizer(self) -> str:
        return self._settings.optimizer.name

    @property
    def loss(self) -> Loss:
        """With any parameter that the fit chose, such as Huber's delta."""
        return self._settings.loss

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The column names of the data frame it was trained on."""
        return self._schema.feature_names

    @property
    def classes(self) -> Labels | None:
        """A classifier's labels, sorted."""
        return self._schema.classes

    def predict(self, X: Any, *, offset: Any = None) -> NDArray[Any]:
        """Labels from a classifier, means from a Poisson model, and otherwise the scores."""
        z = self._scores(X, offset)
        if self.classes is None:
            return self.loss.mean(z)
        labels: Labels = self.classes[
            (z > 0.0).astype(np.intp) if z.ndim == 1 else z.argmax(axis=1)
        ]
        return labels

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """A column for each of `classes`."""
        if self.classes is None or isinstance(self.loss, Hinge):
            raise TypeError(
                f"{self.loss.name} loss gives no probabilities; for those, fit with "
                "loss='cross_entropy'"
            )
        z = self._scores(X, offset)
        return self.loss.mean(np.column_stack([-z, z]) if z.ndim == 1 else z)

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The scores, ``X·coef + intercept + offset``. With two classes, above 0 is the second."""
        return self._scores(X, offset)

    def evaluate(self, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None) -> float:
        """The mean loss on these rows, without penalties."""
        shard = self._bind(data.read_like(self._schema, self.loss, X, y, sample_weight, offset))
        problem = Problem(InMemory(shard, self.feature_names), self.loss, self._schema.outputs)
        return float(problem.objective(self._ending.final.weights).sum())

    def resume(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        epochs: int | None = None,
        stop: Stop | None = None,
        on_divergence: str = "raise",
        validation: Any = None,
        callback: Callable[["Model"], object] | None = None,
        progress: bool | str = "auto",
        **unknown: Any,
    ) -> "Model":
        """A new model: this run carried on, for `epochs` more, on the data it was trained on.

        At a given learning rate the result has the same bits as an unbroken run. Without one, the
        solver starts afresh from these weights. The options are those of `gdfast.fit`.
        """
        from gdfast._resume import refuse_settings, resume

        refuse_settings(Model.resume, unknown)
        controls = read_controls(epochs, stop, on_divergence, validation, callback, progress)
        return resume(self, X, y, sample_weight, offset, controls)

    def update(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, offset: Any = None
    ) -> "Model":
        """A new model: one pass of small steps over new rows, which keeps what was learned.

        A model trained in batches at a given rate goes on with that optimizer and rate. For any
        other, gdfast chooses the steps. `final_loss` and `history` are then about the new rows.
        """
        from gdfast._updating.update import update

        return update(self, X, y, sample_weight, offset)

    def plot(
        self, ax: Any = None, *, kind: str = "auto", data: Any = None, label: str | None = None
    ) -> Any:
        """Draw the run on matplotlib axes, and return them. Needs the extra ``plot``.

        `kind` "loss" is the loss by epoch, with validation. "path" is the weights' way over the
        loss, for one or two weights; it needs `data`, as ``(X, y)`` or a dict of `fit`'s data
        arguments. "auto" is "path" if `data` is given. `label` names the run in the legend.
        """
        from gdfast._plots import plot_model

        return plot_model(self, ax, kind=kind, data=data, label=label)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ``.npz`` file, at exactly this path, for `gdfast.load`.

        A file already there is replaced only once the new one is whole.
        """
        from gdfast._saving.writing import save

        save(self, path)

    def _scores(self, X: Any, offset: Any) -> Array:
        X, offset = data.computed(X), data.computed(offset)
        frames.check_same_index(X=X, offset=offset)
        matrix = data.read_features(self._schema, X)
        offsets = data.read_offset(self._schema, offset, matrix.shape[0])
        z = self._bind(Dataset(matrix)).score(self._ending.final.weights)
        if not np.isfinite(z).all():
            require_finite("X", matrix, self.feature_names)
        if offsets is not None:
            z += offsets
        return z[:, 0] if self._schema.is_flat else z

    def _bind(self, dataset: Dataset) -> Backend:
        is_small = dataset.X.size * self._schema.outputs < _CELLS_FOR_THREADS
        threads = 1 if is_small else choose_threads(self._settings.threads)
        return _backends.choose(self._settings.backend)(dataset, threads)

    def _for_user(self, by_output: Array) -> Any:
        by_output.flags.writeable = False  # or ``model.coef *= 2`` would fail, yet take effect
        return by_output[0] if self._schema.is_flat else by_output

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_final_loss": self.final_loss}

    def __getattr__(self, name: str) -> Any:
        hint = f"; gdfast calls it {_OUR_NAMES[name]!r}" if name in _OUR_NAMES else ""
        raise AttributeError(f"a Model has no attribute {name!r}{hint}")

    def __repr__(self) -> str:
        return summarise(self)
