"""Other libraries' solvers, set to gdfast's objective. Each returns (coef, intercept).

A peer's tolerance is the loosest on `TOLERANCES` that reaches the optimum, so that it does no
more work than it must.
"""

import numpy as np
from sklearn import linear_model

TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8)
_MANY = 3000


def weights_of(model):
    return np.asarray(model.coef_), np.asarray(model.intercept_)


def _inverse_strength(X, l2):
    return 1 / (2 * l2 * X.shape[0]) if l2 else np.inf


def _library(is_intelex):
    if not is_intelex:
        return linear_model
    import sklearnex.linear_model

    return sklearnex.linear_model


def direct(estimator, is_intelex=False, **options):
    return lambda X, y, l1, l2, tol: weights_of(
        getattr(_library(is_intelex), estimator)(**options).fit(X, y)
    )


def logistic(solver, is_intelex=False, most_iterations=_MANY):
    def fit(X, y, l1, l2, tol):
        strength = _inverse_strength(X, l2)
        if is_intelex or solver == "liblinear":
            strength = min(strength, 1e12)
        options = {"C": strength, "solver": solver, "tol": tol, "max_iter": most_iterations}
        return weights_of(_library(is_intelex).LogisticRegression(**options).fit(X, y))

    return fit


def poisson(solver):
    def fit(X, y, l1, l2, tol):
        return weights_of(
            linear_model.PoissonRegressor(alpha=2 * l2, solver=solver, tol=tol, max_iter=100).fit(
                X, y
            )
        )

    return fit


def lasso(precompute):
    def fit(X, y, l1, l2, tol):
        options = {"alpha": l1 / 2 + l2, "l1_ratio": l1 / (l1 + 2 * l2), "precompute": precompute}
        return weights_of(linear_model.ElasticNet(tol=tol, max_iter=_MANY, **options).fit(X, y))

    return fit


def glum(family):
    def fit(X, y, l1, l2, tol):
        from glum import GeneralizedLinearRegressor

        half = 0.5 if family == "normal" else 1.0  # its normal loss has a factor of a half
        alpha = half * (l1 + 2 * l2)
        options = {"alpha": alpha, "l1_ratio": half * l1 / alpha if l1 else 0}
        return weights_of(
            GeneralizedLinearRegressor(
                family=family, gradient_tol=tol, max_iter=100, **options
            ).fit(X, y)
        )

    return fit


def snap_logistic(X, y, l1, l2, tol):
    import snapml

    from gdfast._backends.threads import choose_threads

    is_sparse = not isinstance(X, np.ndarray)
    options = {
        "regularizer": max(2 * l2 * X.shape[0], 1e-6),
        "dual": is_sparse,
        "max_iter": 200 if is_sparse else 8,
    }
    model = snapml.LogisticRegression(
        fit_intercept=True, tol=tol, n_jobs=choose_threads(None), **options
    )
    return weights_of(model.fit(X, y))


#: For each kind of problem: the peer's name, the module it needs, and how to fit with it.
DIRECT = {
    "Ridge": ("sklearn", direct("Ridge", alpha=1e-10)),
    "LinearRegression": ("sklearn", direct("LinearRegression")),
    "intelex": ("sklearnex", direct("LinearRegression", is_intelex=True)),
    "glum": ("glum", glum("normal")),
}
SOFTMAX = {
    f"scikit-learn {solver}": ("sklearn", logistic(solver, most_iterations=most))
    for solver, most in (("lbfgs", 60), ("newton-cg", 8), ("newton-cholesky", 30))
}
INTELEX = {
    f"intelex {solver}": ("sklearnex", logistic(solver, True, most))
    for solver, most in (("lbfgs", 60), ("newton-cg", 8))
}
LOGISTIC = (
    SOFTMAX | INTELEX | {"glum": ("glum", glum("binomial")), "Snap ML": ("snapml", snap_logistic)}
)
SPARSE_LOGISTIC = {
    "scikit-learn lbfgs": ("sklearn", logistic("lbfgs")),
    "scikit-learn newton-cg": ("sklearn", logistic("newton-cg")),
    "scikit-learn liblinear": ("sklearn", logistic("liblinear")),
    "scikit-learn saga": ("sklearn", logistic("saga", most_iterations=15)),
    "Snap ML": LOGISTIC["Snap ML"],
}
POISSON = {
    f"scikit-learn {solver}": ("sklearn", poisson(solver))
    for solver in ("lbfgs", "newton-cholesky")
} | {"glum": ("glum", glum("poisson"))}
LASSO = {
    "scikit-learn": ("sklearn", lasso(False)),
    "scikit-learn, Gram": ("sklearn", lasso(True)),
    "glum": ("glum", glum("normal")),
}
