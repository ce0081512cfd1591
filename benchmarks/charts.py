"""The report's bar charts."""

import matplotlib as mpl
from matplotlib.figure import Figure

_WIN, _LOSS = "#2a6fb0", "#c8553d"


def draw_speedups(bars, path):
    """`bars` holds a label, a speedup and the peer that it is over."""
    labels, speedups, peers = zip(*bars, strict=True)
    lines = 1 + max(label.count("\n") for label in labels)
    figure = Figure(figsize=(10, 0.8 + (0.14 + 0.16 * lines) * len(bars)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(
        labels, speedups, color=[_WIN if speedup >= 1 else _LOSS for speedup in speedups]
    )
    axes.bar_label(
        drawn,
        [f"{s:,.1f}× {peer}" for s, peer in zip(speedups, peers, strict=True)],
        padding=4,
        fontsize=9,
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel="gdfast's speed over the fastest peer's",
        xlim=(0, 2.0 * max(speedups)),
        ylim=(len(bars) - 0.4, -0.6),
    )
    axes.tick_params(axis="y", labelsize=9, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gdfast"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
