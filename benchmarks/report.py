"""Writes docs/benchmarks.md and its charts from pytest-benchmark's JSON.

Usage: python benchmarks/report.py RESULTS.json... (a later file overrides an earlier one)
"""

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from charts import draw_speedups
from harness import READ

DOCS = Path(__file__).resolve().parents[1] / "docs"
HEADLINES = (
    ("Loss and gradient", "1,000,000 × 100, float64, row-major"),
    ("Loss and gradient", "1,000,000 × 100, float64, column-major"),
    ("Five shuffled epochs", "1,000,000 × 100, batch 1"),
    ("Five shuffled epochs", "sparse"),
    ("An Adam epoch", "1,000,000 × 100, shuffled, batch 32"),
    ("Least squares with no tuning", "1,000,000 × 100"),
    ("Least squares with no tuning", "50,000 × 2,000"),
    ("Logistic regression with no tuning", "1,000,000 × 100, raw"),
    ("Logistic regression with no tuning", "500,000"),
    ("Softmax, Poisson and lasso", "softmax, 10 classes, 200,000 × 100, scaled"),
)
METHOD = """\
`make bench` runs the suite in `benchmarks/` and writes this page.

- A time is the best of at least 3 runs through the public API, input checks included; a run of
  over 3 s is timed once. Compilation and imports are left out, for every contender.
- Every timed run has its result checked. A peer counts only if it gets the right answer: for a
  fit, an objective within 1e-6 of the optimum. gdfast is held to its own default tolerance, 1e-8
  for smooth problems. Each iterative peer runs at the loosest tolerance that passes. Most
  have their iterations capped (see `benchmarks/peers.py`), and one that fails for 6 s is given up,
  with its gap and time shown. If that time is under the fastest counted peer's, the lead may be
  overstated. newton-cg, which takes minutes on raw columns, is run
  only on scaled and on sparse ones.
- The cores are those of a shared host. From one run to the next, a ratio can move by half, and for
  JAX's Adam by more. Column-major data, and small batches split between threads, move the most.
- "Lead" is the fastest counted peer's time over gdfast's (C++ backend). Under 1× is a loss.
- "Raw and correlated" columns have scales from 0.1 to 100, non-zero means, and a correlation of
  0.9 between neighbours. The sparse matrix has about 50 cells a row, with Zipf frequencies.
- The plain read folds the bytes of X and y on every core and does no arithmetic. JAX is given its
  arrays on the device, in its own layout. NumPy and JAX compute float32 data in float32, and
  gdfast in float64.
- The grid (`benchmarks/grid.py`) crosses nine shapes, from 100 × 1 to 100 × 100,000 and
  10,000,000 × 1, with storage and batch size, and deals out dtypes, losses and optimizers. At a
  given rate its peers are a NumPy loop and scikit-learn's SGD. With no tuning its peer is SciPy's
  L-BFGS on well-scaled columns, which is told the optimum and stops on reaching it, while gdfast
  must prove that it has. A peer that has not arrived in 4 × gdfast's time counts as arriving then.
"""


@dataclass
class Row:
    name: str
    targets: list
    seconds: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)
    notes: dict = field(default_factory=dict)

    def fastest_peer(self):
        peers = [name for name in self.counted() if not name.startswith("gdfast") and name != READ]
        return min(peers, key=self.seconds.get, default=None)

    def counted(self):
        return [name for name in self.seconds if not self.faults[name]]

    def speedup(self, contender="gdfast", against=None):
        against = against or self.fastest_peer()
        if contender in self.counted() and against in self.counted():
            return self.seconds[against] / self.seconds[contender]
        return None

    def verdicts(self):
        """(what was measured against what was wanted, whether it is met), for each target."""
        for target in self.targets:
            wanted, against, contender = target["speedup"], target["against"], target["contender"]
            if (speedup := self.speedup(contender, against)) is None:
                continue
            who = "" if contender == "gdfast" else contender.removeprefix("gdfast, ") + " "
            if against == READ:
                text = f"{speedup:.0%} of the read's speed (≥ {wanted:.0%})"
            elif wanted < 1:
                text = f"{who}{1 / speedup:.2f}× the time of {against} (≤ {1 / wanted:.3g}×)"
            else:
                text = f"{who}{speedup:,.1f}× {against or self.fastest_peer()} (≥ {wanted:.3g}×)"
            yield text, speedup >= wanted


def read(paths):
    sections, figures = {}, {}
    for path in paths:
        results = json.loads(Path(path).read_text())
        for benchmark in results["benchmarks"]:
            info = benchmark["extra_info"]
            for section, name, *rest in info.get("figures", ()):
                sections.setdefault(section, {})
                figures.setdefault(section, {})[name] = rest
            if "work" in info:
                work, contender = info["work"], info["contender"]
                rows = sections.setdefault(work["section"], {})
                row = rows.setdefault(work["name"], Row(work["name"], work["targets"]))
                row.seconds[contender] = info.get("seconds", benchmark["stats"]["min"])
                row.faults[contender], row.notes[contender] = info["fault"], info["note"]
    return results["machine_info"], sections, figures


def duration(seconds):
    unit, scale = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.0009995 else ("µs", 1e6)
    )
    return f"{seconds * scale:.3g} {unit}"


def cell(row, contender):
    if contender not in row.seconds:
        return ""
    remarks = "; ".join(filter(None, (row.faults[contender], row.notes[contender])))
    if row.seconds[contender] is None:
        return f"*{remarks}*"
    return duration(row.seconds[contender]) + (f" *({remarks})*" if remarks else "")


def table(header, rows):
    return (
        "\n".join("| " + " | ".join(line) + " |" for line in [header, ["---"] * len(header), *rows])
        + "\n"
    )


def marked(text, is_met):
    return text if is_met else f"**missed: {text}**"


def race_table(rows):
    contenders = list(dict.fromkeys(name for row in rows for name in row.seconds))
    lines = [
        [
            row.name,
            *(cell(row, name) for name in contenders),
            f"{row.speedup():,.1f}×" if row.speedup() else "",
            "<br>".join(marked(*verdict) for verdict in row.verdicts()),
        ]
        for row in rows
    ]
    return table(["Work", *contenders, "Lead", "Targets"], lines)


def chart(title, labelled_rows):
    bars = [
        (label, row.speedup(), row.fastest_peer()) for label, row in labelled_rows if row.speedup()
    ]
    if len(bars) < 2:
        return ""
    name = "images/bench-" + re.sub(r"\W+", "-", title.lower()).strip("-") + ".svg"
    draw_speedups(bars, DOCS / name)
    return f"![{title}: gdfast's speed over the fastest peer's]({name})\n"


def machine(info):
    cpu, packages = info["cpu"], ", ".join(info["packages"])
    hardware = f"{cpu['brand_raw']}, {cpu['count']} cores, {info['vectors']}"
    return (
        f"Hardware: {hardware}, {info['system']} {info['machine']}. "
        f"Python {info['python_version']}, {packages}.\n"
    )


def page(info, sections, figures):
    rows = [(section, row) for section, named in sections.items() for row in named.values()]
    headlines = [
        (f"{section}\n{row.name}", row)
        for wanted, start in HEADLINES
        for section, row in [
            pair for pair in rows if pair[0] == wanted and pair[1].name.startswith(start)
        ][:1]
    ]
    verdicts = [
        (section, row.name, *verdict) for section, row in rows for verdict in row.verdicts()
    ]
    verdicts += [
        (section, name, f"{value} ({target})", is_met)
        for section, named in figures.items()
        for name, (value, target, is_met) in named.items()
    ]
    missed = [list(verdict[:3]) for verdict in verdicts if not verdict[3]]
    parts = ["# Benchmarks\n", chart("Headlines", headlines), "## Method\n", METHOD, machine(info)]
    parts += [
        "## Targets missed\n",
        f"{len(verdicts) - len(missed)} of {len(verdicts)} targets are met.\n",
    ]
    parts += [table(["Section", "Work", "Measured (wanted)"], missed)] * bool(missed)
    for section, named in sections.items():
        parts += [f"## {section}\n", *results(section, named, figures.get(section))]
    return parts


def results(section, rows, figures):
    if rows:
        yield race_table(rows.values())
    if len(rows) > 3:
        yield chart(section, rows.items())
    if figures:
        lines = [
            [name, marked(value, is_met), target]
            for name, (value, target, is_met) in figures.items()
        ]
        yield table(["Figure", "Measured", "Target"], lines)


def main(paths):
    (DOCS / "benchmarks.md").write_text("\n".join(filter(None, page(*read(paths)))))


if __name__ == "__main__":
    main(sys.argv[1:])
