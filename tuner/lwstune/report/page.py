"""One HTML page that needs no network."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from statistics import geometric_mean
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from lwstune.report import landscape
from lwstune.store.selection import History
from lwstune.textfile import printable
from lwstune.workload import sizes
from lwstune.workload.results import Tuning

Figure = dict[str, Any]  # as plotly.js takes it; plotly's own classes would need minutes for a large report

_BLUE, _GREY = "#2563a8", "#8a919b"
_MARKS = {"winner": ("star", "#ffffff"), "default": ("circle-open", "#111111"), "rejected": ("x", "#c62828")}


def _label(text: str) -> str:
    """Plotly reads tags in its labels."""
    return escape(printable(text), quote=False)


def _layout(height: int, x: dict[str, Any], y: dict[str, Any]) -> dict[str, Any]:
    axes = {"xaxis": {"automargin": True, **x}, "yaxis": {"automargin": True, **y}}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    return {"height": height, "margin": {"t": 30, "r": 10, "b": 40, "l": 50}, "legend": legend, **axes}


def _speedups(tunings: Sequence[Tuning]) -> Figure:
    ordered = sorted(tunings, key=lambda tuning: -tuning.speedup)
    bars = {
        "type": "bar",
        "x": list(range(1, len(ordered) + 1)),
        "y": [round(tuning.speedup, 3) for tuning in ordered],
        "customdata": [_label(tuning.config_id) for tuning in ordered],
        "hovertemplate": "%{customdata}<br>%{y:.2f}x<extra></extra>",
        "marker": {"color": [_GREY if tuning.kept_default else _BLUE for tuning in ordered]},
    }
    layout = _layout(
        220,
        {"title": {"text": "workloads, by gain"}, "showticklabels": False},
        {"title": {"text": "speed-up"}, "ticksuffix": "x"},
    )
    baseline = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": 1,
        "y1": 1,
        "line": {"dash": "dot", "width": 1},
    }
    return {"data": [bars], "layout": layout | {"shapes": [baseline], "bargap": 0.2 if len(ordered) < 150 else 0}}


def _heat_map(tuning: Tuning) -> Figure:
    columns, rows, cells = landscape.grid(tuning)
    row_names = {rest: sizes.show(rest) or "-" for rest in rows}
    places = {(str(x), row_names[rest]): cell for (x, rest), cell in cells.items()}
    xs, ys = [str(x) for x in columns], list(row_names.values())
    for candidate in tuning.candidates:
        if candidate.local_size is None:
            xs, ys = ["driver's", *xs], ys if ys == ["-"] else ["-", *ys]
            places[xs[0], ys[0]] = landscape.cell(tuning, candidate)
    relative = {place: round(cell.relative, 3) for place, cell in places.items() if cell.relative}
    heat = {
        "type": "heatmap",
        "x": xs,
        "y": ys,
        "z": [[relative.get((x, y)) for x in xs] for y in ys],
        "zmin": 1,
        "zmax": min(2.5, max([1.2, *relative.values()])),
        "colorscale": [[0, "#1a7f5a"], [0.15, "#8fcf8a"], [0.45, "#fbe8a6"], [1, "#d9774b"]],
        "colorbar": {"title": {"text": "time over<br>winner's"}, "ticksuffix": "x", "thickness": 12},
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": "x %{x}, then %{y}: %{z:.2f}x<extra></extra>",
    }
    marks = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": mark,
            "x": [x for x, _ in found],
            "y": [y for _, y in found],
            "hoverinfo": "skip",
        }
        | {"marker": {"symbol": symbol, "color": colour, "size": 13, "line": {"width": 1.5, "color": "#111111"}}}
        for mark, (symbol, colour) in _MARKS.items()
        if (found := [place for place, cell in places.items() if cell.mark == mark])
    ]
    axes = [{"type": "category", "showgrid": False, "title": {"text": title}} for title in ("local size: x", "y and z")]
    return {
        "data": [heat, *marks],
        "layout": _layout(max(200, min(620, 110 + 15 * len(ys))), *axes) | {"showlegend": True},
    }


def _history(history: Sequence[Tuning]) -> Figure:
    shared = {
        "type": "scatter",
        "x": list(range(1, len(history) + 1)),
        "text": [_label(f"{t.tuned_at[:10]}, code {t.code[:8]}, {t.driver[:60]}") for t in history],
    }
    lines = [
        shared | {"name": name, "y": [getattr(tuning, column) / 1e3 for tuning in history], "line": {"color": colour}}
        for name, column, colour in [("tuned", "time_ns", _BLUE), ("default", "default_time_ns", _GREY)]
    ]
    return {
        "data": lines,
        "layout": _layout(
            200, {"title": {"text": "run"}, "dtick": 1}, {"title": {"text": "µs"}, "rangemode": "tozero"}
        ),
    }


def render(histories: Iterable[History]) -> str:
    """A row for each served tuning. They come with their candidates."""
    by_device = defaultdict(list)
    for launch, served in [(each, served) for each in histories for served in each.served]:
        tuning, history = served.tuning, [run.tuning for run in launch.runs]
        by_device[str(tuning.device)].append(
            {
                "tuning": tuning,
                "served_to": launch.served_to(served),
                "rejected": tuning.rejected,
                "heat_map": tuning.candidates and _heat_map(tuning),
                "history": [earlier.slim() for earlier in history],
                "history_figure": len(history) > 1 and _history(history),
            }
        )
    devices = []
    for name, workloads in by_device.items():
        workloads.sort(key=lambda workload: -workload["tuning"].speedup)  # type: ignore[attr-defined]
        best: list[Any] = [workload["tuning"] for workload in workloads]
        gains = {"mean": geometric_mean(t.speedup for t in best), "improved": sum(not t.kept_default for t in best)}
        devices.append({"name": name, "workloads": workloads, "figure": _speedups(best), **gains})
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((resources.files("lwstune.report") / "page.html").read_text(encoding="utf-8"))
    return template.render(devices=devices, plotly=get_plotlyjs(), show=sizes.show, landscape=landscape)
