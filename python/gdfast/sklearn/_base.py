"""What the two estimators share: scikit-learn's conventions for input, around a `Model`."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError(
        "gdfast.sklearn needs scikit-learn 1.6 or later: pip install 'gdfast[sklearn]'"
    ) from error

from gdfast._errors import blaming
from gdfast._fit import fit, prepare
from gdfast._inputs.cells import Names
from gdfast._inputs.data import choose_loss
from gdfast._inputs.frames import match_columns
from gdfast._inputs.labels import Labels
from gdfast._inputs.options import is_chunks, read_data_arguments, read_method, read_order
from gdfast._inputs.scalars import check_count, check_flag
from gdfast._model import Model
from gdfast._updating.update import untrained, update

_OBJECTIVE = ("l1", "l2", "fit_intercept", "backend", "threads")
_METHOD = ("optimizer", "learning_rate", "batch_size", "shuffle")
_read_settings = attrgetter(*_OBJECTIVE, *_METHOD, "loss", "random_state")
#: gdfast notices bad cells in its own sums, which saves a pass, and converts integers itself.
_CHECKS = {"accept_sparse": True, "accept_large_sparse": True, "ensure_all_finite": False}
_WHOLE_CALL = 2**48


class LinearEstimator(BaseEstimator):  # type: ignore[misc]
    model_: Model
    _is_classifier: bool
    #: The parameters at the latest `partial_fit`.
    _updated_with: tuple[Any, ...] | None

    @property
    def n_iter_(self) -> int:
        """The epochs of `fit`, or 1 after `partial_fit`."""
        return self._model().epochs_run

    def predict(self, X: Any) -> NDArray[Any]:
        return self._model().predict(self._features(X))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _model(self) -> Model:
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_

    def _is_ready(self, X: Any) -> bool:
        """Whether `validate_data` would return X as it is. It costs more than a small pass."""
        return (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.dtype.kind == "f"
            and X.shape[1] == self.n_features_in_
            and X.size > 0
            and "feature_names_in_" not in vars(self)
        )

    def _features(self, X: Any) -> Any:
        return X if self._is_ready(X) else validate_data(self, X, reset=False, **_CHECKS)

    def _data(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
        if not (is_plain and not reset and self._is_ready(X)):
            is_numeric = not self._is_classifier
            X, y = validate_data(
                self, X, y, reset=reset, multi_output=is_numeric, y_numeric=is_numeric, **_CHECKS
            )
        return X, self._targets(y)

    def _targets(self, y: Any) -> Any:
        """A regressor on booleans is no accident."""
        is_boolean = not self._is_classifier and np.asarray(y).dtype == bool
        return np.asarray(y, dtype=float) if is_boolean else y

    def _held_out(self, validation: Any) -> Any:
        """`fit` gets the training rows without their names, so it could not match these."""
        if is_chunks(validation):  # which `fit` refuses
            return validation
        rows = read_data_arguments("validation", validation)
        with blaming("validation"):
            X = match_columns(rows["X"], self._names())
        return rows | {"X": X, "y": self._targets(rows["y"])}

    def _fit(self, X: Any, y: Any, sample_weight: Any, validation: Any) -> None:
        is_warm = check_flag("warm_start", self.warm_start) and "model_" in vars(self)
        model = fit(
            X,
            y,
            loss=self._checked_loss(),
            sample_weight=sample_weight,
            epochs=self.epochs,
            stop=self.stop,
            init=self._warm_weights() if is_warm else "zeros",
            seed=self._seed(),
            validation=None if validation is None else self._held_out(validation),
            progress=False,
            **self._options(*_OBJECTIVE, *_METHOD),
        )
        self.model_, self._updated_with = self._named(model), None
        self._fitted_loss = self.loss

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        """`validate_data` notes the new columns first, which would leave the old model unusable."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _resets(self) -> bool:
        """A warm start must see the same columns."""
        return not (self.warm_start and "model_" in vars(self))

    def _warm_weights(self) -> Any:
        return self.model_ if self.fit_intercept else (self.model_.coef, 0.0)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Labels | None) -> None:
        model, options = vars(self).get("model_"), _read_settings(self)
        if model is None or options != self._updated_with:
            model = self._reconfigured(model, X, y, sample_weight, classes)
        self.model_ = update(model, X, y, sample_weight, None)
        self._updated_with, self._fitted_loss = options, self.loss

    def _reconfigured(
        self, model: Model | None, X: Any, y: Any, sample_weight: Any, classes: Labels | None
    ) -> Model:
        """The model, or an untrained one, under the parameters as they now stand."""
        if model is not None and self.loss != self._fitted_loss:
            raise ValueError("partial_fit cannot change the loss; call fit, or clone the estimator")
        rule, rate, batch_size = read_method(self.optimizer, self.learning_rate, self.batch_size)
        problem, schema, settings, _ = prepare(
            X,
            y,
            (rule, rate, batch_size or (None if rate is None else _WHOLE_CALL)),
            read_order(self.shuffle, self._seed()),
            "zeros",
            loss=self._checked_loss() if model is None else model.loss,
            sample_weight=sample_weight,
            offset=None,
            classes=classes,
            **self._options(*_OBJECTIVE),
        )
        if model is None:
            return self._named(untrained(problem, schema, settings))
        changed = copy(model)
        changed._settings = settings
        if rule != model._settings.optimizer:  # another rule's moments mean something else
            ending = model._ending
            changed._ending = ending._replace(final=ending.final._replace(state=None))
        return changed

    def _options(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _checked_loss(self) -> Any:
        loss = choose_loss(self.loss)
        if (loss is None or loss.is_classifier) != self._is_classifier:
            other = "GDRegressor" if self._is_classifier else "GDClassifier"
            raise ValueError(f"loss={self.loss!r} is not for {type(self).__name__}; use {other}")
        return self.loss

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return check_count("random_state", self.random_state, at_least=0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _named(self, model: Model) -> Model:
        model._schema = model._schema._replace(feature_names=self._names())
        return model

    def _names(self) -> Names:
        return tuple(self.feature_names_in_) if "feature_names_in_" in vars(self) else None
