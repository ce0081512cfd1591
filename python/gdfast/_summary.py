"""A model, told in a few lines."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from gdfast._model import Model

_MOST_NAMED_COEFFICIENTS, _MOST_OUTPUTS = 20, 6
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
    account = f"{reason} after {epochs}; final loss {model.final_loss:.6g}"
    if model._updates and model.stop_reason != "diverged":
        count = model._updates.number
        account = (
            f"updated {count:,} time{'' if count == 1 else 's'}, {model._seen.rows:,} rows in all; "
            f"loss on the latest {model.final_loss:.6g}"
        )
    lines = [
        f"gdfast.Model: {model.loss.name} loss, by {model.optimizer} on {model.backend}",
        f"  {account}",
    ]
    if not model._updates and _was_falling(model):
        lines.append("  the loss was still falling: more epochs would lower it")
    names = model.feature_names
    if names:
        lines += _named_coefficients(model, names)
    else:
        for name, values in (("coef", model.coef), ("intercept", model.intercept)):
            text = np.array2string(np.asarray(values), precision=6, threshold=12, prefix=" " * 12)
            lines.append(f"  {name:<10}{text}")
    return "\n".join(lines)


def _named_coefficients(model: "Model", names: tuple[str, ...]) -> list[str]:
    """A line a feature, and a column an output."""
    weights = model._ending.final.weights[:_MOST_OUTPUTS]
    shown = [*enumerate(names[:_MOST_NAMED_COEFFICIENTS]), (-1, "(intercept)")]
    table = [[_printable(name), *(f"{w: .6g}" for w in weights[:, j])] for j, name in shown]
    if not model._schema.is_flat:
        outputs = model._schema.outputs
        heads = [f"y[{k}]" for k in range(outputs)] if model.classes is None else model.classes
        table.insert(0, ["", *(f" {_printable(str(head))}" for head in heads[:_MOST_OUTPUTS])])
        if outputs > _MOST_OUTPUTS:
            table[0][-1] += f"  ... {outputs - _MOST_OUTPUTS:,} more"
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if len(names) > _MOST_NAMED_COEFFICIENTS:
        lines.insert(-1, f"  ... {len(names) - _MOST_NAMED_COEFFICIENTS:,} more")
    return lines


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
