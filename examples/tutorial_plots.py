"""Draws the pictures in docs/images: python examples/tutorial_plots.py FOLDER"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import gdfast

HOURS, MARKS = [1, 2, 3, 4, 5, 6], [52, 55, 61, 64, 70, 74]


def panels(count, width=3.3):
    return plt.subplots(1, count, figsize=(width * count, 3.3), layout="constrained")


def parabola():
    figure, axes = panels(3)
    for ax, rate in zip(axes, (0.01, 0.1, 1.1), strict=True):
        result = gdfast.minimize(
            lambda w: (w - 3) ** 2, 0.0, learning_rate=rate, epochs=20, on_divergence="return"
        )
        result.plot(ax).set_title(f"rate {rate}")
    return figure


def students():
    figure, (left, right) = panels(2, width=4.8)
    gdfast.fit(HOURS, MARKS, learning_rate=0.02, epochs=5001).plot(left, data=(HOURS, MARKS))
    gdfast.sweep(HOURS, MARKS, [0.001, 0.005, 0.02, 0.05, 0.07], epochs=500).plot(right)
    left.set_title("The path at rate 0.02")
    right.set_title("Five rates in one sweep")
    return figure


def batches():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 5))
    y = X @ [3, -2, 1, 0, 4] + random.normal(size=1000)
    figure, ax = panels(1, width=6)
    for label, size in [("batch", None), ("mini-batch of 50", 50), ("stochastic", 1)]:
        gdfast.fit(X, y, learning_rate=0.03, batch_size=size, epochs=60).plot(ax, label=label)
    return figure


def valleys():
    figure, ax = panels(1, width=6)
    for start in (-2.0, 2.0):
        result = gdfast.minimize(lambda w: w**4 - 3 * w**2 + w, start, learning_rate=0.01)
        result.plot(ax, label=f"from {start}")
    return figure


def early_stopping():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 60))
    y = X[:, :5].sum(axis=1) + 2 * random.normal(size=400)
    model = gdfast.fit(
        X[:80],
        y[:80],
        learning_rate=0.02,
        validation=(X[80:], y[80:]),
        stop=gdfast.Stop(patience=40),
    )
    figure, ax = panels(1, width=6)
    model.plot(ax)
    return figure


def optimizers():
    def rosenbrock(x):
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    figure, (left, right) = panels(2, width=4.8)
    for optimizer, rate in [("gd", 0.001), ("adam", 0.1), ("lbfgs", None)]:
        result = gdfast.minimize(
            rosenbrock, [-1.2, 1.5], optimizer=optimizer, learning_rate=rate, epochs=600
        )
        result.plot(left, label=optimizer)
        result.plot(right, kind="loss", label=optimizer)
    left.set_title("Three optimizers in Rosenbrock's valley")
    right.set(title="Their losses", ylim=(1e-8, 1e2))
    return figure


def main(folder):
    for draw in (parabola, students, batches, valleys, early_stopping, optimizers):
        figure = draw()
        figure.savefig(Path(folder) / f"{draw.__name__}.png", dpi=90)
        plt.close(figure)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else ".")
