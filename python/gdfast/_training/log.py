"""The per-epoch figures of a run in progress."""

import numpy as np

from gdfast._types import Array


class Log:
    """Named arrays that grow by doubling, so that reading them each epoch costs nothing."""

    def __init__(self, earlier: dict[str, Array] | None = None) -> None:
        self._buffers = dict(earlier or {})
        self.length = len(self._buffers.get("loss", ()))

    def extend(self, entries: dict[str, Array]) -> None:
        """Earlier epochs of a new field, and new epochs of an absent one, are NaN."""
        start, stop = self.length, self.length + len(entries["loss"])
        if not start:
            self._buffers, self.length = dict(entries), stop
            return
        for name in self._buffers.keys() | entries.keys():
            buffer = self._buffers.get(name)
            if buffer is None or len(buffer) < stop:
                entry_shape = (entries[name] if buffer is None else buffer).shape[1:]
                grown = np.full((2 * stop, *entry_shape), np.nan)
                if buffer is not None:
                    grown[:start] = buffer[:start]
                # Only once it is whole, for Ctrl-C may come at any line.
                self._buffers[name] = grown
            self._buffers[name][start:stop] = entries.get(name, np.nan)
        self.length = stop

    def drop(self, name: str) -> None:
        self._buffers.pop(name, None)

    def arrays(self) -> dict[str, Array]:
        return {name: buffer[: self.length] for name, buffer in self._buffers.items()}
