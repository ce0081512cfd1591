"""A run's figures, an entry an epoch."""

from dataclasses import dataclass

from gdfast._types import Array


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    #: The objective, as a mean over the epoch's rows, each taken before its batch's update.
    loss: Array
    #: At the epoch's first update. NaN under L-BFGS, which has none.
    learning_rate: Array
    #: The mean loss on the validation rows after the epoch, without penalties; or None.
    validation_loss: Array | None

    def __len__(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        fields = ", ".join(name for name, values in vars(self).items() if values is not None)
        return f"<History of {len(self):,} epochs: {fields}>"


@dataclass(frozen=True, eq=False, repr=False)
class History(Curves):
    """Of a `Model`."""

    #: The weights after the epoch. None for a model with more than 128 of them.
    coef: Array | None
    intercept: Array | None


@dataclass(frozen=True, eq=False, repr=False)
class FunctionHistory(Curves):
    """Of a run of `minimize`."""

    #: After the epoch. None if it has more than 128 entries.
    x: Array | None
