"""The progress bar."""

import sys
import time
from typing import Any

#: Under "auto", a run that ends sooner than this never shows a bar, nor imports tqdm.
DELAY_SECONDS = 1.0
_REDRAW_SECONDS = 0.1

_BOUNDED = "{percentage:3.0f}%|{bar}| {desc}, {remaining} left"


class Progress:
    """`epochs` and `seconds` are the user's limits. With neither, the time left is not known."""

    def __init__(
        self, mode: bool | str, started: float, epochs: range | None, seconds: float | None
    ) -> None:
        self._mode, self._started, self._epochs, self._seconds = mode, started, epochs, seconds
        self._bar: Any = None
        self._next_at = started

    def is_due(self, is_last: bool) -> bool:
        if self._bar is not None:  # slices can be microseconds long, so most are passed over
            return not self._bar.disable and (is_last or time.perf_counter() >= self._next_at)
        if self._mode == "auto":
            return time.perf_counter() - self._started >= DELAY_SECONDS
        return bool(self._mode)

    def show(self, epoch: float, losses: dict[str, float]) -> None:
        elapsed = time.perf_counter() - self._started
        self._next_at = self._started + elapsed + _REDRAW_SECONDS
        done = min(elapsed / self._seconds, 1.0) if self._seconds else 0.0
        text = f"epoch {int(epoch):,}"
        if self._epochs:
            done = max(done, (epoch - self._epochs.start) / len(self._epochs))
            text += f"/{self._epochs.stop:,}"
        text += "".join(f", {name} {value:.6g}" for name, value in losses.items())
        if not (self._epochs or self._seconds):
            text += f", {elapsed:.0f} s"
        if self._bar is None:
            self._bar = self._open(text, done)
        else:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _open(self, text: str, done: float) -> Any:
        from tqdm import tqdm

        # A notebook's stream is no terminal, but it redraws a line as one does, with no widgets.
        is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        return tqdm(
            desc=text,
            total=1.0,
            initial=done,
            bar_format=_BOUNDED if self._epochs or self._seconds else "{desc}",
            disable=False if self._mode is True or is_notebook else None,
            mininterval=0,
            miniters=0,
            smoothing=0.0,
            dynamic_ncols=True,
        )
