"""When to stop."""

from dataclasses import dataclass

from gdfast._inputs.scalars import check_count, check_number


@dataclass(frozen=True, kw_only=True)
class Stop:
    """Rules that end a run. The first to fire names the model's ``stop_reason``.

    Norms are Euclidean, over the coefficients and intercepts in the data's own units. An epoch's
    gradient is that of the whole objective at the weights that the epoch starts from.
    """

    #: The estimated gap to the lowest objective, as a share of it, for each target.
    tol: float | None = None
    #: The gradient's norm is under this for two epochs running.
    gradient_norm: float | None = None
    #: The norm of the difference between consecutive epochs' gradients is under this.
    gradient_change: float | None = None
    #: The norm of an epoch's change to the weights is under this.
    weight_change: float | None = None
    #: The run has taken this long. It may end within an epoch.
    seconds: float | None = None
    #: This many epochs have passed without a new best validation loss. The best weights are kept.
    patience: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                checked = (
                    check_count(name, value)
                    if name == "patience"
                    else check_number(name, value, above=0.0)
                )
                object.__setattr__(self, name, checked)

    @property
    def tests_progress(self) -> bool:
        return bool(self.gradient_norm or self.gradient_change or self.weight_change)
