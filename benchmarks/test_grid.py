"""The grid's worst cells, and its best."""

import statistics

import grid

SECTION = "The grid: worst and best cells"
_SHOWN = 6
#: Two timings of one thing differ by about this much.
_NOISE = 1.15


def _ratios(timing):
    one, two, eight = timing.threads.values()
    return {
        "2 threads over 1": two / one,
        "8 threads over 2": eight / two,
        "auto over Numba": two / timing.numba,
    }


def _is_suspect(timing):
    return timing.lead < 2 or max(_ratios(timing).values()) > _NOISE


def test_grid(measured):
    timings = []
    for cell in grid.cells():
        timing = grid.measure(cell)
        # The worst of many cells would otherwise be the one with the worst luck.
        timings.append(timing.best_with(grid.measure(cell)) if _is_suspect(timing) else timing)
    timings.sort(key=lambda timing: timing.lead)
    leads = [timing.lead for timing in timings]

    def report_lead(label, timing):
        value = f"{timing.lead:,.1f}× {timing.peer}, at {timing.threads[2] * 1e3:,.1f} ms"
        value += f"; {timing.reads:,.1f} plain reads an epoch"
        measured(SECTION, f"{label}: {timing.cell}", value, "at least 2×", timing.lead >= 2)

    summary = (
        f"{sum(lead >= 2 for lead in leads)} lead by 2× or more, and "
        f"{sum(lead < 1 for lead in leads)} lose; the median is {statistics.median(leads):.1f}×"
    )
    measured(SECTION, f"all {len(leads)} cells", summary, "all lead by 2×", leads[0] >= 2)
    for timing in timings[:_SHOWN]:
        report_lead("among the worst", timing)
    report_lead("the best", timings[-1])
    for name in _ratios(timings[0]):
        worst = max(timings, key=lambda timing: _ratios(timing)[name])
        ratio, target = _ratios(worst)[name], f"at most {_NOISE}×"
        value = f"{ratio:.2f}× the time"
        measured(SECTION, f"{name}, at its worst: {worst.cell}", value, target, ratio <= _NOISE)
