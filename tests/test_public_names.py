"""The released names and defaults, which users' programs depend on."""

import inspect
import re
from pathlib import Path

import pytest

import gdfast
from gdfast.sklearn import GDClassifier, GDRegressor
from samples import X_A, Y_A

DOCS = Path(__file__).parents[1] / "docs"

OBJECTIVE = {"loss": "squared", "l1": 0.0, "l2": 0.0, "fit_intercept": True}
ROWS = {"sample_weight": None, "offset": None}
METHOD = {"optimizer": "auto", "batch_size": None, "shuffle": True, "seed": 0}
CONTROLS = {"epochs": None, "stop": None, "validation": None, "callback": None, "progress": "auto"}
MACHINE = {"backend": "auto", "threads": None}
ONE_RUN = {"learning_rate": None, "on_divergence": "raise"}
RULES = ["tol", "gradient_norm", "gradient_change", "weight_change", "seconds", "patience"]
SWEEP = OBJECTIVE | ROWS | METHOD | CONTROLS | MACHINE | {"init": "zeros"}

#: The positional parameters, and the keywords' defaults.
SIGNATURES = {
    gdfast.fit: ("X y", SWEEP | ONE_RUN),
    gdfast.sweep: ("X y learning_rates", SWEEP),
    gdfast.minimize: (
        "function x0",
        METHOD | CONTROLS | ONE_RUN | {"gradient": None, "data": None},
    ),
    gdfast.loss_and_gradient: ("X y coef intercept", OBJECTIVE | ROWS | MACHINE),
    gdfast.max_learning_rate: ("X", MACHINE | {"l2": 0.0, "fit_intercept": True}),
    gdfast.load: ("path", {"learning_rate": None}),
    gdfast.Stop: ("", dict.fromkeys(RULES)),
    gdfast.Model.predict: ("self X", {"offset": None}),
    gdfast.Model.predict_proba: ("self X", {"offset": None}),
    gdfast.Model.decision_function: ("self X", {"offset": None}),
    gdfast.Model.evaluate: ("self X y", ROWS),
    gdfast.Model.resume: ("self X y", ROWS | CONTROLS | {"on_divergence": "raise"}),
    gdfast.Model.update: ("self X y", ROWS),
    gdfast.Model.plot: ("self ax", {"kind": "auto", "data": None, "label": None}),
    gdfast.Model.save: ("self path", {}),
}


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_released_parameters_keep_their_places_and_defaults(function):
    positional, defaults = SIGNATURES[function]
    parameters = inspect.signature(function).parameters
    found = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert found == positional.split()
    assert {name: parameters[name].default for name in defaults} == defaults


@pytest.mark.parametrize("estimator", [GDRegressor, GDClassifier])
def test_the_estimators_have_fits_defaults(estimator):
    ours, fits = estimator().get_params(), gdfast.fit.__kwdefaults__
    differing = {name for name in ours.keys() & fits.keys() if ours[name] != fits[name]}
    assert differing == ({"loss", "l2"} if estimator is GDClassifier else set())


def test_every_public_name_is_in_the_docs():
    words = {word for page in DOCS.glob("*.md") for word in re.findall(r"\w+", page.read_text())}
    results = (
        gdfast.fit(X_A, Y_A),
        gdfast.sweep(X_A, Y_A, [0.1], epochs=1),
        gdfast.minimize(lambda w: w * w, 1.0),
    )
    names = {name for each in (*results, results[0].history) for name in dir(each)}
    names |= {*gdfast.__all__, *gdfast.schedules.__all__, *gdfast.optimizers.__all__}
    names |= {*gdfast.fit.__kwdefaults__, *gdfast.minimize.__kwdefaults__}
    names -= {"History", "Optimizer", "count", "index"}  # types and base classes' own
    assert {name for name in names - words if not name.startswith("_")} == set()
