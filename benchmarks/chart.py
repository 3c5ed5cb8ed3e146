"""Draw the headline chart from the JSON that `benchmarks.race --output` wrote."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.libraries import BASELINE, OURS
from benchmarks.race import PEERS, RACERS, speedups
from benchmarks.report import duration

COLOURS = {
    OURS: "#12854f",
    BASELINE: "#e9a04c",
    "oneDAL": "#5b93cf",
    "YDF": "#a595c4",
    "LightGBM": "#c9b458",
    "ranger": "#d98695",
}
INK, FAINT = "#1f2328", "#656d76"
PANELS = {"fit": "Fit", "predict": "Batch predict"}


def draw_panel(ax: Axes, cases: dict[str, Any], what: str, libraries: list[str]) -> None:
    """Bars of time, each case scaled to its slowest library, with the lead over the fastest peer beside them."""
    height = 0.8 / len(libraries)
    leads = speedups(cases, what, PEERS)
    for row, (name, case) in enumerate(cases.items()):
        seconds = {key: result[what]["seconds"] for key, result in case["results"].items() if key in libraries}
        for library, value in seconds.items():
            y = row - 0.4 + (libraries.index(library) + 0.5) * height
            length = value / max(seconds.values())
            ax.barh(y, length, 0.88 * height, color=COLOURS[library])
            style = {"color": COLOURS[OURS], "weight": "bold"} if library == OURS else {"color": FAINT}
            ax.text(length + 0.012, y, duration(value), va="center_baseline", size=8, **style)
        if name in leads:
            colour = COLOURS[OURS] if leads[name] >= 1 else "#c4362f"
            ax.text(1.38, row, f"{leads[name]:.1f}×", ha="right", va="center", size=13, weight="bold", color=colour)
        ax.axhline(row - 0.5, color="#e1e4e8", linewidth=0.8)
    ax.set(xlim=(0, 1.39), ylim=(len(cases) - 0.5, -0.52), xticks=[])
    ax.tick_params(length=0, pad=8)
    ax.spines[:].set_visible(False)
    means = [
        f"{geometric_mean(ratios.values()):.1f}× {rival}"
        for rival, ratios in ((BASELINE, speedups(cases, what, [BASELINE])), ("the fastest peer", leads))
        if ratios
    ]
    above = {"xycoords": "axes fraction", "textcoords": "offset points"}
    ax.annotate(PANELS[what], (0, 1), (0, 24), size=15, weight="bold", color=INK, **above)
    ax.annotate(", ".join(means), (0, 1), (0, 7), size=10.5, weight="bold", color=COLOURS[OURS], **above)
    ax.annotate("over the\nfastest peer", (1, 1), (0, 6), ha="right", size=7.5, color=FAINT, **above)


def draw(race: dict[str, Any]) -> Figure:
    cases, settings = race["cases"], race["settings"]
    libraries = [name for name in RACERS if name in race["versions"]]
    top, bottom = 1.15, 0.55  # inches
    height = top + bottom + 0.17 * max(len(libraries), 4) * len(cases)
    figure = Figure(figsize=(11, height), dpi=150, facecolor="white")
    margins = {"left": 0.145, "right": 0.98, "top": 1 - top / height, "bottom": bottom / height, "wspace": 0.1}
    axes = figure.subplots(1, len(PANELS), sharey=True, gridspec_kw=margins)
    for ax, what in zip(axes, PANELS, strict=True):
        draw_panel(ax, cases, what, libraries)
    labels = [f"{Path(name).stem}\n{case['shape'][0]:,} × {case['shape'][1]:,}" for name, case in cases.items()]
    axes[0].set_yticks(range(len(cases)), labels, size=9.5, color=INK, parse_math=False)
    handles = [Patch(color=COLOURS[name], label=f"{name} {race['versions'][name]}") for name in libraries]
    figure.legend(handles=handles, loc="upper center", ncols=len(handles), frameon=False, handlelength=1)
    limits = [f"{name}={settings[name]}" for name in ("max_depth", "min_samples_leaf") if name in settings]
    trees = f"trees with {' and '.join(limits)}" if limits else "fully grown trees"
    caption = (
        "Shorter is faster; each case is scaled to its slowest library. The headline ratios are geometric means.\n"
        f"{settings['trees']} {trees}, {settings['threads']} threads, {race['machine']}."
    )
    figure.text(margins["left"], 0.12 / height, caption, size=8.5, color=FAINT, linespacing=1.4)
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="JSON")
    parser.add_argument("--output", type=Path, metavar="PNG", help="by default, beside the JSON")
    args = parser.parse_args(argv)
    output = args.output or args.results.with_suffix(".png")
    draw(json.loads(args.results.read_text())).savefig(output)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
