import math
import pickle
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gdfast import Stop, fit, minimize, sweep

plt = pytest.importorskip("matplotlib.pyplot")

ROOT = Path(__file__).parents[1]
HOURS, MARKS = np.arange(1.0, 7.0), np.array([52, 55, 61, 64, 70, 74.0])
STUDENTS = HOURS, MARKS


@pytest.fixture(autouse=True)
def _every_figure_renders():
    plt.switch_backend("agg")
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).draw_without_rendering()
    finally:
        plt.close("all")


def labelled(ax):
    return {line.get_label(): line for line in ax.lines}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax, role):
    return [each for each in [*ax.lines, *ax.collections] if each.get_gid() == f"gdfast-{role}"]


def test_the_loss_curve_is_the_history_on_the_axes_given():
    model, (_, ax) = fit(*STUDENTS, learning_rate=0.02, epochs=500), plt.subplots()
    assert model.plot(ax) is ax
    assert_array_equal(ax.lines[0].get_xydata(), np.c_[np.arange(1, 501), model.history.loss])
    assert ax.get_yscale() == "log"


def test_validation_and_the_best_epoch_are_drawn():
    validation, stop = (HOURS, 0.7 * MARKS), Stop(patience=5)
    model = fit(*STUDENTS, learning_rate=0.005, validation=validation, stop=stop)
    lines, best = labelled(model.plot()), model.epochs_run - 5
    assert_array_equal(lines["validation"].get_ydata(), model.history.validation_loss)
    assert_allclose(
        lines[f"best epoch ({best})"].get_xydata(), [[best, model.evaluate(*validation)]]
    )
    (path,) = drawn(model.plot(data=STUDENTS), "path")
    assert_array_equal(path.get_xydata()[-1], [*model.coef, model.intercept])


def test_negative_losses_get_a_linear_axis():
    assert minimize(lambda w: w * w - 1, 100.0).plot(kind="loss").get_yscale() == "linear"


def test_a_sweep_marks_the_diverged_and_is_framed_on_the_rest():
    models = sweep(*STUDENTS, [0.07, 0.001, 1e30, 0.05], epochs=300)
    ax = models.plot()
    assert legend(ax) == ["0.001", "0.05 (best)", "0.07 (diverged)", "1e+30 (diverged)"]
    assert_array_equal(labelled(ax)["0.001"].get_ydata(), models[1].history.loss)
    bottom, top = ax.get_ylim()
    assert bottom < models.best.final_loss < 3987 < top < 1e6
    assert labelled(ax)["0.07 (diverged)"].get_ydata()[-1] == top


def test_a_sweep_with_validation_draws_that():
    models = sweep(*STUDENTS, [0.01], epochs=9, validation=(HOURS, -MARKS))
    assert_array_equal(models.plot().lines[0].get_ydata(), models[0].history.validation_loss)


def test_contours_are_level_sets_of_the_penalised_objective():
    model = fit(*STUDENTS, l2=2.0, learning_rate=0.02, epochs=300)
    ax = model.plot(data=STUDENTS)
    (path,), (rings,) = drawn(ax, "path"), drawn(ax, "ground")
    assert_array_equal(path.get_xydata()[0], [0, 0])
    assert_array_equal(path.get_xydata()[1:], np.c_[model.history.coef, model.history.intercept])
    for level, ring in zip(rings.levels, rings.get_paths(), strict=True):
        coef, intercept = ring.vertices.T[:, :, None]
        heights = np.mean((coef * HOURS + intercept - MARKS) ** 2 + 2.0 * coef**2, axis=1)
        assert_allclose(heights, level, rtol=0.01)


def test_one_weight_is_drawn_on_its_loss_curve():
    ax = fit(*STUDENTS, fit_intercept=False, learning_rate=0.01, epochs=9).plot(data=STUDENTS)
    for line in (*drawn(ax, "path"), *drawn(ax, "ground")):
        coef, loss = line.get_xydata()[np.isfinite(line.get_ydata())].T
        assert_allclose(loss, np.mean((coef[:, None] * HOURS - MARKS) ** 2, axis=1))


def test_the_curve_reaches_the_bottom_that_a_slow_run_did_not():
    ax = minimize(lambda w: (w - 3) ** 2, 0.0, learning_rate=0.01, epochs=20).plot()
    assert np.nanmin(drawn(ax, "ground")[0].get_ydata()) < 1e-3


def test_runs_on_the_same_axes_share_one_ground():
    ax = None
    for x0 in (-2.0, 2.0):
        ax = minimize(lambda w: w**4 - 3 * w**2, x0).plot(ax, label=x0)
    (ground,) = drawn(ax, "ground")
    assert ground.get_xdata().min() < -2 < 2 < ground.get_xdata().max()
    assert legend(ax) == ["-2.0", "2.0"]


def test_the_margins_may_leave_the_functions_domain():
    ax = minimize(lambda w: w - math.log(w), 0.01, learning_rate=0.005, epochs=200).plot()
    x, y = drawn(ax, "ground")[0].get_xydata().T
    assert_array_equal(np.isnan(y[x < 0]), True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learning_rate": 1.0, "on_divergence": "return"},
        {"learning_rate": 1e308, "on_divergence": "return"},
        {"learning_rate": 1e-30, "epochs": 1},
    ],
)
def test_runs_that_overflow_or_hardly_move_can_be_drawn(options):
    model = fit(*STUDENTS, **options)
    result = minimize(lambda w: 10 * (w - 3) ** 2, 0.0, **options)
    for ax in (model.plot(), model.plot(data=STUDENTS), result.plot(), result.plot(kind="loss")):
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_a_sweep_in_which_everything_diverged_can_be_drawn():
    assert legend(sweep(*STUDENTS, [1, 1e308]).plot()) == ["1 (diverged)", "1e+308 (diverged)"]


def test_names_stay_text():
    frame = pd.DataFrame({r"$\bad{$": HOURS})
    ax = fit(frame, MARKS).plot(data=(frame, MARKS), label=r"_$\worse{$")
    assert ax.get_xlabel() == r"coef of $\bad{$"
    assert legend(ax)[0].endswith(r"_$\worse{$")


def test_a_path_that_cannot_be_drawn_says_why():
    wide = np.c_[HOURS, HOURS**2]
    with pytest.raises(ValueError, match="needs data="):
        fit(*STUDENTS).plot(kind="path")
    with pytest.raises(ValueError, match="this run has 3"):
        fit(wide, MARKS).plot(data=(wide, MARKS))
    with pytest.raises(ValueError, match="this run has 3"):
        minimize(lambda x: x @ x, np.ones(3)).plot(kind="path")
    with pytest.raises(ValueError, match="pickled"):
        pickle.loads(pickle.dumps(minimize(abs, 1.0))).plot(kind="path")
    with pytest.raises(ValueError, match="would ignore data"):
        fit(*STUDENTS).plot(kind="loss", data=STUDENTS)
    assert not plt.get_fignums()


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match=r"gdfast\[plot\]"):
            fit(*STUDENTS).plot()


def test_the_example_draws_the_pictures_in_the_docs(tmp_path):
    runpy.run_path(str(ROOT / "examples" / "tutorial_plots.py"))["main"](tmp_path)
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("tutorial.md", "steering.md"))
    pictures = [picture.name for picture in tmp_path.iterdir()]
    assert len(pictures) == 6
    assert all(f"images/{name}" in pages for name in pictures)


def test_the_tutorial_prints_what_it_says(capsys):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)
    exec("".join(text for kind, text in blocks if kind == "python"), {})
    assert capsys.readouterr().out == "".join(text for kind, text in blocks if kind == "text")
