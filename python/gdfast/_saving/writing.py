"""A model, as the fields of the file."""

import os

import numpy as np

from gdfast._inputs.labels import Labels
from gdfast._model import Model
from gdfast._saving import archive, schedules


def save(model: Model, path: str | os.PathLike[str]) -> None:
    schema, settings, seen, updates = model._schema, model._settings, model._seen, model._updates
    log, weights, state = model._ending.log, model._ending.final.weights, model._ending.final.state
    header = {
        "loss": {"name": settings.loss.name, **vars(settings.loss)},
        "l1": settings.l1,
        "l2": settings.l2,
        "fit_intercept": settings.fit_intercept,
        "optimizer": {"name": settings.optimizer.name, **vars(settings.optimizer)},
        "learning_rate": schedules.to_json(settings.learning_rate, int(model.steps_run)),
        "batch_size": settings.batch_size,
        "shuffle": settings.shuffle,
        "seed": settings.seed,
        "backend": settings.backend,
        "threads": settings.threads and int(settings.threads),
        "feature_names": schema.feature_names,
        "flat": schema.is_flat,
        "has_offset": schema.has_offset,
        "rows": int(seen.rows),
        "trained_on": model.backend,
        "stop_reason": model.stop_reason,
        "epochs_run": int(model.epochs_run),
        "steps_run": int(model.steps_run),
        "kept_best": model._ending.last is not None,
        "updates": updates.number if updates else 0,
    }
    if schema.target_names:
        header["target_names"] = schema.target_names
    arrays = {
        "coef": weights[:, :-1],
        "intercept": weights[:, -1],
        "final_loss": np.array(model.final_loss),
        "column_mean": seen.mean,
        "column_variance": seen.variance,
        "column_density": seen.density,
    }
    for name in ("loss", "learning_rate", "validation_loss", "weights"):
        if name in log:
            arrays[f"history_{name}"] = log[name]
    if model._ending.origin is not None:
        arrays["history_origin"] = model._ending.origin
    if schema.classes is not None:
        arrays["classes"] = _without_objects(schema.classes)
    if state is not None:
        arrays |= {
            "state_weights": state.weights,
            "state_moments": state.moments,
            "state_epoch_loss": state.carry[:, 0],
            "state_coef_scale": state.carry[:, 1],
            "state_coef_squares": state.carry[:, 2],
            "state_moment_mass": state.carry[:, 3:],
        }
    if updates is not None:
        arrays |= {
            "update_memory": np.array(float(updates.memory)),
            "update_mean_weight": np.array(updates.mean_weight),
            "update_heaviest": np.array(updates.heaviest),
            "update_size": updates.size,
            "update_lead": updates.lead,
        }
    archive.write(path, header, arrays)


def _without_objects(classes: Labels) -> Labels:
    if not classes.dtype.hasobject:
        return classes
    labels = classes.tolist()
    if all(type(label) is str for label in labels) and np.array(labels).tolist() == labels:
        return np.array(labels)
    raise TypeError(
        f"labels such as {labels[0]!r} are Python objects, which a model file cannot hold. Train "
        "on labels that are text or numbers, or keep this model with pickle."
    )
