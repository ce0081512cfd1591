"""The regressor and the classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gdfast.sklearn._base import LinearEstimator  # isort: skip (it explains a missing extra)

from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from gdfast._inputs import labels
from gdfast._inputs.arrays import as_table
from gdfast._inputs.data import read_sample_weight
from gdfast._inputs.labels import Labels
from gdfast._stop import Stop
from gdfast._types import Array
from gdfast.losses import Loss
from gdfast.optimizers import Optimizer
from gdfast.schedules import LearningRate


class GDRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """A linear regressor, for one target or several. By default it is least squares.

    The parameters are those of `gdfast.fit`, with `random_state` for its `seed`. With `warm_start`,
    `fit` starts from the weights that the estimator already has.

    Once fitted it has ``coef_``, ``intercept_``, ``n_iter_``, ``n_features_in_``,
    ``feature_names_in_`` (from a data frame) and ``model_``, the `gdfast.Model` itself.

    >>> GDRegressor().fit([[0], [1], [2], [3]], [1, 3, 2, 6]).coef_.round(6)
    array([1.4])
    """

    _is_classifier = False

    def __init__(
        self,
        loss: str | Loss = "squared",
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        optimizer: str | Optimizer = "auto",
        learning_rate: LearningRate | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        stop: Stop | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        warm_start: bool = False,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.loss, self.l1, self.l2, self.fit_intercept = loss, l1, l2, fit_intercept
        self.optimizer, self.learning_rate, self.batch_size = optimizer, learning_rate, batch_size
        self.epochs, self.stop, self.warm_start = epochs, stop, warm_start
        self.shuffle, self.random_state = shuffle, random_state
        self.backend, self.threads = backend, threads

    @property
    def coef_(self) -> Array:
        return self._model().coef

    @property
    def intercept_(self) -> Any:
        return self._model().intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        """`validation` is ``(X, y)``, for ``Stop(patience=)``."""
        with self._unchanged_on_failure():
            self._fit(*self._data(X, y, self._resets()), sample_weight, validation)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over these rows, by `gdfast.Model.update`."""
        self._partial_fit(*self._data(X, y, "model_" not in vars(self)), sample_weight, None)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = _name_of(self.loss) == "poisson"
        return tags


def _name_of(loss: object) -> object:
    return getattr(loss, "name", loss)


def _has_probabilities(estimator: "GDClassifier") -> bool:
    return _name_of(estimator.loss) != "hinge"


class GDClassifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """A linear classifier. By default it is logistic for two classes, and softmax for more.

    The parameters and attributes are those of `GDRegressor`, and ``classes_``. `class_weight` is
    "balanced", or a dict from label to weight; it multiplies `sample_weight`.

    >>> GDClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[2.5]])
    array(['yes'], dtype='<U3')
    """

    _is_classifier = True

    def __init__(
        self,
        loss: str | Loss = "cross_entropy",
        *,
        l1: float = 0.0,
        l2: float = 5e-5,
        fit_intercept: bool = True,
        class_weight: Any = None,
        optimizer: str | Optimizer = "auto",
        learning_rate: LearningRate | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        stop: Stop | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        warm_start: bool = False,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.loss, self.l1, self.l2, self.fit_intercept = loss, l1, l2, fit_intercept
        self.optimizer, self.learning_rate, self.batch_size = optimizer, learning_rate, batch_size
        self.epochs, self.stop, self.warm_start = epochs, stop, warm_start
        self.shuffle, self.random_state, self.class_weight = shuffle, random_state, class_weight
        self.backend, self.threads = backend, threads

    @property
    def classes_(self) -> Labels:
        classes = self._model().classes
        assert classes is not None
        return classes

    @property
    def coef_(self) -> Array:
        """``(1, features)`` for two classes, and else a row for each."""
        return np.atleast_2d(self._model().coef)

    @property
    def intercept_(self) -> Array:
        return np.atleast_1d(self._model().intercept)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        """`validation` is ``(X, y)``, for ``Stop(patience=)``."""
        with self._unchanged_on_failure():
            X, y = self._data(X, y, self._resets())
            _require_labels(y)
            if self.class_weight is not None:
                sample_weight = self._row_weights(y, labels.find_classes(y), sample_weight)
            if (weight := read_sample_weight(sample_weight, len(y))) is not None:
                counted = y[weight > 0.0]
                if (counted == counted[0]).all():
                    raise ValueError("only one class has any weight; a classifier needs two")
            self._fit(X, y, sample_weight, validation)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over these rows, by `gdfast.Model.update`. The first call needs `classes`."""
        is_first = "model_" not in vars(self)
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if isinstance(self.class_weight, str):
            raise ValueError(
                f"class_weight={self.class_weight!r} needs all the rows, which partial_fit never "
                "has. Pass a dict of weights, such as from compute_class_weight on a sample."
            )
        X, y = self._data(X, y, is_first)
        if is_first:
            known = _distinct(classes)
            _require_labels(known)
        else:
            known = self.classes_
            given = known.tolist() if classes is None else np.asarray(classes).tolist()
            if given != known.tolist() and _distinct(classes).tolist() != known.tolist():
                raise ValueError(f"classes={given} is not the same as before, {known.tolist()}")
        if self.class_weight is not None:
            sample_weight = self._row_weights(y, known, sample_weight)
        self._partial_fit(X, y, sample_weight, known)
        return self

    def decision_function(self, X: Any) -> Array:
        z = self._model().decision_function(self._features(X))
        return z[:, 1] - z[:, 0] if z.shape[1:] == (2,) else z

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        return self._model().predict_proba(self._features(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        z = self.decision_function(X)
        logs: Array = log_expit(np.column_stack([-z, z])) if z.ndim == 1 else log_softmax(z, axis=1)
        return logs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = _name_of(self.loss) not in ("hinge", "logistic")
        return tags

    def _row_weights(self, y: Labels, classes: Labels, sample_weight: Any) -> Array:
        codes = labels.encode(y, classes)[:, 0].astype(np.intp)
        relative = read_sample_weight(sample_weight, len(y))
        if self.class_weight == "balanced":
            totals = np.bincount(codes, relative, len(classes))
            by_class = len(y) / (len(classes) * np.where(totals > 0.0, totals, 1.0))
        else:
            by_class = compute_class_weight(self.class_weight, classes=classes, y=classes)
        weight: Array = by_class[codes]
        if sample_weight is not None:
            weight *= as_table("sample_weight", sample_weight, len(y)).ravel()
        return weight


def _distinct(classes: Any) -> Labels:
    return labels.find_classes(labels.as_labels(classes, len(classes)))


def _require_labels(y: NDArray[Any]) -> None:
    """scikit-learn's check sorts y, so it is spared where it could find nothing."""
    if y.dtype.kind == "O" or (y.dtype.kind == "f" and (y != np.rint(y)).any()):
        check_classification_targets(y)
