"""scikit-learn estimators over `gdfast.fit`. They need the extra ``sklearn``."""

from gdfast.sklearn._estimators import GDClassifier, GDRegressor

__all__ = ["GDClassifier", "GDRegressor"]
