"""How a benchmark describes its work and its targets."""

from dataclasses import asdict, dataclass
from importlib.util import find_spec

import numpy as np

#: The yardstick for memory speed. It does next to no arithmetic, so it is no peer.
READ = "plain read"


@dataclass(frozen=True)
class Target:
    """`contender` is at least `speedup` times as fast as `against`.

    `against` names one contender; None is the fastest peer that got the right answer.
    "At most 1.5 times the time" is a speedup of 1 / 1.5.
    """

    speedup: float
    against: str | None = None
    contender: str = "gdfast"


@dataclass(frozen=True)
class Work:
    """One row of the report."""

    section: str
    name: str
    targets: tuple[Target, ...] = ()
    #: Peers get an untimed first call too. Off for peers that take seconds and compile nothing.
    warms_peers: bool = True


@dataclass(frozen=True)
class Entry:
    work: Work
    contender: str
    #: Why it does not count: "absent", or what was wrong with its result.
    fault: str = ""
    note: str = ""

    def as_json(self) -> dict[str, object]:
        return asdict(self)


def within(tolerance, expected):
    def check(actual):
        error = np.abs(np.asarray(actual) - expected).max() / np.abs(expected).max()
        return None if error <= tolerance else f"off by {error:.0e}"

    return check


def is_installed(module: str) -> bool:
    return find_spec(module) is not None
