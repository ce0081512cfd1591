"""The objective and the training loop as a textbook gives them, with no thought for speed."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from gdfast._backends.shuffle import shuffled_rows
from loss_table import SQUARED


def objective(
    X, y, coef, intercept, row=SQUARED, *, l1=0.0, l2=0.0, sample_weight=None, offset=0.0
):
    values = row.value(X @ coef.T + intercept + offset, y).reshape(len(y), -1).sum(axis=1)
    return np.average(values, weights=sample_weight) + l1 * abs(coef).sum() + l2 * (coef**2).sum()


# A rule takes the gradient, its memory and the update's number, from 1. It returns the direction
# to step against, and its effective step for a rate of 1.


def gd():
    return lambda g, memory, t: (g, 1.0)


def momentum(mu=0.9):
    def rule(g, memory, t):
        memory["b"] = mu * memory["b"] + g
        return memory["b"], 1 / (1 - mu)

    return rule


def nesterov(mu=0.9):
    def rule(g, memory, t):
        memory["b"] = mu * memory["b"] + g
        return g + mu * memory["b"], 1 / (1 - mu)

    return rule


def adagrad(epsilon=1e-10):
    def rule(g, memory, t):
        memory["v"] = memory["v"] + g**2
        root = np.sqrt(memory["v"]) + epsilon
        return g / root, 1 / root

    return rule


def rmsprop(alpha=0.99, epsilon=1e-8):
    def rule(g, memory, t):
        memory["v"] = alpha * memory["v"] + (1 - alpha) * g**2
        root = np.sqrt(memory["v"]) + epsilon
        return g / root, 1 / root

    return rule


def adam(beta1=0.9, beta2=0.999, epsilon=1e-8):
    def rule(g, memory, t):
        memory["m"] = beta1 * memory["m"] + (1 - beta1) * g
        memory["v"] = beta2 * memory["v"] + (1 - beta2) * g**2
        root = np.sqrt(memory["v"] / (1 - beta2**t)) + epsilon
        return memory["m"] / (1 - beta1**t) / root, 1 / root

    return rule


RULES = {rule.__name__: rule() for rule in (gd, momentum, nesterov, adagrad, rmsprop, adam)}


def train(
    X,
    y,
    row=SQUARED,
    *,
    learning_rate,
    epochs,
    optimizer="gd",
    batch_size=None,
    l1=0.0,
    l2=0.0,
    sample_weight=None,
    offset=None,
    fit_intercept=True,
    init=None,
    shuffle=True,
    seed=0,
):
    """Takes `fit`'s keywords, and returns the same attributes. `optimizer` may be a rule."""
    rows, columns = X.shape
    rule, size = RULES.get(optimizer, optimizer), batch_size or rows
    weight = np.ones(rows) if sample_weight is None else sample_weight / np.mean(sample_weight)
    outputs = (row.classes,) if row.classes else y.shape[1:]
    offset = np.zeros((rows, *outputs)) if offset is None else offset
    design = np.column_stack([X, np.full(rows, float(fit_intercept))])
    is_coef = np.arange(columns + 1) < columns
    w = np.zeros((*outputs, columns + 1))
    if init is not None:
        w[..., :-1], w[..., -1] = init
    memory, step, log = defaultdict(float), 0, defaultdict(list)

    def rate_at(step):
        return learning_rate(step) if callable(learning_rate) else learning_rate

    def loss_and_gradient(batch):
        z, coef = design[batch] @ w.T + offset[batch], w * is_coef
        loss = (row.value(z, y[batch]).T * weight[batch]).sum() / len(batch)
        gradient = (row.slope(z, y[batch]).T * weight[batch]) @ design[batch] / len(batch)
        return loss + (l1 * abs(coef) + l2 * coef**2).sum(), gradient + 2 * l2 * coef

    for epoch in range(epochs):
        is_shuffled = shuffle and size < rows
        order = shuffled_rows(rows, seed, epoch, 0, rows) if is_shuffled else np.arange(rows)
        log["learning_rate"].append(rate_at(step))
        log["gradient"].append(loss_and_gradient(order)[1])
        log["loss"].append(0.0)
        for batch in np.split(order, range(size, rows, size)):
            loss, gradient = loss_and_gradient(batch)
            log["loss"][-1] += loss * len(batch) / rows
            direction, effective_step = rule(gradient, memory, step + 1)
            w = w - rate_at(step) * direction
            threshold = l1 * rate_at(step) * effective_step * is_coef
            w = np.sign(w) * np.maximum(abs(w) - threshold, 0.0)
            step += 1
        log["coef"].append(w[..., :-1])
        log["intercept"].append(w[..., -1])
    return SimpleNamespace(
        coef=w[..., :-1],
        intercept=w[..., -1],
        final_loss=loss_and_gradient(np.arange(rows))[0],
        steps_run=step,
        history=SimpleNamespace(**{name: np.array(values) for name, values in log.items()}),
    )
