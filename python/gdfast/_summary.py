"""A model, told in a few lines."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from gdfast._model import Model

_MOST_NAMED_COEFFICIENTS = 20
_REASONS = {
    "converged": "converged",
    "epochs": "reached its limit",
    "diverged": "diverged",
    "separable": "separated the classes, which leaves no finite optimum,",
    "interrupted": "was interrupted",
    "stalled": "could get no further",
    "running": "is running,",
}


def summarise(model: "Model") -> str:
    reason = _REASONS.get(model.stop_reason, f"stopped on {model.stop_reason}")
    epochs = f"{model.epochs_run:,} epoch{'' if model.epochs_run == 1 else 's'}"
    lines = [
        f"gdfast.Model: {model.loss.name} loss, by {model.optimizer} on {model.backend}",
        f"  {reason} after {epochs}; final loss {model.final_loss:.6g}",
    ]
    if _was_falling(model):
        lines.append("  the loss was still falling: more epochs would lower it")
    names = model.feature_names
    if names and model.coef.ndim == 1 and len(names) <= _MOST_NAMED_COEFFICIENTS:
        rows = [
            *zip(map(_printable, names), model.coef, strict=True),
            ("(intercept)", model.intercept),
        ]
        width = max(len(name) for name, _ in rows)
        lines += [f"  {name:<{width}}  {value: .6g}" for name, value in rows]
    else:
        for name, values in (("coef", model.coef), ("intercept", model.intercept)):
            text = np.array2string(np.asarray(values), precision=6, threshold=12, prefix=" " * 12)
            lines.append(f"  {name:<10}{text}")
    return "\n".join(lines)


def _was_falling(model: "Model") -> bool:
    loss = model.history.loss
    if model.stop_reason in ("converged", "diverged", "separable", "patience") or not len(loss):
        return False
    # Over the last tenth of the run. One epoch's loss is compared with where it ended.
    earlier = loss[-1 - len(loss) // 10]
    latest = loss[-1] if len(loss) >= 10 else model.final_loss
    return bool(latest < earlier * (1.0 - 1e-4))


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
