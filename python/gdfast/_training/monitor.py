"""Watches one model's epochs: keeps its log, and finds the first epoch at which a rule fires."""

from typing import Any

import numpy as np

from gdfast._stop import Stop
from gdfast._training.log import Log
from gdfast._training.run import Epochs
from gdfast._types import Array

#: Weights are kept for each epoch while a model has at most so many, and the log so many in all.
_SMALL_MODEL, _MOST_LOGGED_WEIGHTS = 128, 1 << 24


class Monitor:
    def __init__(self, stop: Stop, weights: Array, log: Log) -> None:
        self.log = log
        self.keeps_weights = weights.size <= _SMALL_MODEL and (
            not log.length or "weights" in log.arrays()
        )
        self.best_weights: Array | None = None
        self._stop = stop
        self._weights = weights
        self._gradient = np.full(weights.shape, np.inf)
        self._best_loss, self._since_best = np.inf, 0

    def first_stop(self, epochs: Epochs, validation: Array | None) -> tuple[int, str] | None:
        """How many of these epochs to keep, and why, if the run ends among them."""
        stop, fired = self._stop, {}
        if not np.isfinite(epochs.loss).all():
            fired["diverged"] = ~np.isfinite(epochs.loss)
        if epochs.gradients is not None:
            gradients = np.concatenate([self._gradient[None], epochs.gradients])
            if stop.gradient_norm:
                small = _norms(gradients) < stop.gradient_norm
                fired["gradient_norm"] = small[1:] & small[:-1]
            if stop.gradient_change:
                changes = _norms(np.diff(gradients, axis=0))
                fired["gradient_change"] = _is_under(stop.gradient_change, epochs, changes)
        if stop.weight_change and epochs.weights is not None:
            changes = self._weight_changes(epochs.weights)
            fired["weight_change"] = _is_under(stop.weight_change, epochs, changes)
        if stop.patience and validation is not None:
            fired["patience"] = self._epochs_since_best(epochs, validation) >= stop.patience
        stops = [(int(when.argmax()) + 1, reason) for reason, when in fired.items() if when.any()]
        return min(stops, key=lambda each: each[0], default=None)

    def record(self, epochs: Epochs, validation: Array | None) -> None:
        entries = {"loss": epochs.loss, "learning_rate": epochs.rate}
        if self._stop.patience and validation is not None:
            self._since_best = int(self._epochs_since_best(epochs, validation)[-1])
        if epochs.gradients is not None:
            self._gradient = epochs.gradients[-1]
        if epochs.weights is not None:
            self._weights = epochs.weights[-1]
            if self.keeps_weights and self.log.length * self._weights.size > _MOST_LOGGED_WEIGHTS:
                self.keeps_weights = False
                self.log.drop("weights")
            if self.keeps_weights:
                entries["weights"] = epochs.weights
            if validation is not None:
                entries["validation_loss"] = validation
                self.note_best(epochs.weights, validation)
        self.log.extend(entries)

    def note_best(self, weights: Array, validation: Array) -> None:
        if self._stop.patience and (validation < self._best_loss).any():
            best = np.nanargmin(validation)
            self._best_loss, self.best_weights = validation[best], weights[best].copy()

    def _weight_changes(self, weights: Array) -> Array:
        return _norms(np.diff(weights, axis=0, prepend=self._weights[None]))

    def _epochs_since_best(self, epochs: Epochs, validation: Array) -> Any:
        assert epochs.weights is not None
        best_before = np.fmin.accumulate(np.append(self._best_loss, validation))[:-1]
        epoch = np.cumsum(~_only_tried(epochs, self._weight_changes(epochs.weights)))
        return epoch - np.maximum.accumulate(
            np.where(validation < best_before, epoch, -self._since_best)
        )


def _only_tried(epochs: Epochs, changes: Array) -> Any:
    """A line search that rejects its trial changes nothing, which is no sign of the end."""
    return (changes == 0.0) & np.isnan(epochs.rate)


def _is_under(limit: float, epochs: Epochs, changes: Array) -> Any:
    return (changes < limit) & ~_only_tried(epochs, changes)


def _norms(arrays: Array) -> Array:
    norms: Array = np.linalg.norm(arrays.reshape(len(arrays), -1), axis=1)
    return norms
