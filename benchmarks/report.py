"""Saved figures as Markdown tables and a chart. `saved[library][program]` holds the figures."""

from statistics import geometric_mean

LABELS = {
    "numpy": "NumPy",
    "jit": "lazyarr jit",
    "lazy": "lazyarr lazy",
    "trusting": "lazy, trust_inputs",
    "jax": "jax.jit",
    "torch": "torch.compile",
}
PEERS = ("numpy", "jax", "torch")
_UNITS = {"warm": 1e-3, "first": 1e-3, "peak": 1e6}
_TITLES = {"warm": "Warm time (ms)", "first": "First call (ms)", "peak": "Peak memory (MB)"}


def number(value):
    """Two digits, which is all that repeats from run to run."""
    return f"{float(f'{value:.2g}'):g}"


def line(figures):
    return figures.get("error") or (
        f"warm {number(figures['warm'] * 1e3)} ms, first {number(figures['first'] * 1e3)} ms"
    )


def table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def _column(saved, library, measure, names):
    """Return the figures that exist, by program. Memory under a megabyte counts as one."""
    found = {name: saved[library].get(name, {}).get(measure) for name in names}
    floor = 1e6 if measure == "peak" else 0
    return {name: max(value, floor) for name, value in found.items() if value is not None}


def _ratios(above, below):
    return {name: above[name] / below[name] for name in above if name in below}


def _best_peer(saved, names):
    columns = [_column(saved, peer, "warm", names) for peer in PEERS]
    return {name: min(c[name] for c in columns if name in c) for name in set().union(*columns)}


def _measure_table(measure, names, saved):
    libraries = [library for library in LABELS if any(name in saved[library] for name in names)]
    columns = {
        LABELS[library]: {
            name: value / _UNITS[measure]
            for name, value in _column(saved, library, measure, names).items()
        }
        for library in libraries
    }
    if measure == "warm":
        ours = _column(saved, "jit", "warm", names)
        columns["Best peer / jit"] = _ratios(_best_peer(saved, names), ours)
    rows = [[n, *(number(c[n]) if n in c else "" for c in columns.values())] for n in names]
    means = [number(geometric_mean(c.values())) if c else "" for c in columns.values()]
    return table([_TITLES[measure], *columns], [*rows, ["**Geometric mean**", *means]])


def _summary_table(names, saved):
    def column(library, measure="warm"):
        return _column(saved, library, measure, names)

    long = {
        name: time for name, time in column("lazy").items() if column("numpy").get(name, 0) > 2e-3
    }
    comparisons = {
        "Warm: NumPy / jit": _ratios(column("numpy"), column("jit")),
        "Warm: fastest peer / jit": _ratios(_best_peer(saved, names), column("jit")),
        "Warm: NumPy / jax.jit": _ratios(column("numpy"), column("jax")),
        "Warm: NumPy / torch.compile": _ratios(column("numpy"), column("torch")),
        "Warm: NumPy / lazy": _ratios(column("numpy"), column("lazy")),
        "Warm: lazy / lazy with trust_inputs": _ratios(column("lazy"), column("trusting")),
        "Warm: lazy / jit, where NumPy takes over 2 ms": _ratios(long, column("jit")),
        "First call: jit / jax.jit": _ratios(column("jit", "first"), column("jax", "first")),
        "Peak memory: jit / NumPy": _ratios(column("jit", "peak"), column("numpy", "peak")),
    }
    rows = [
        [
            title,
            number(geometric_mean(ratios.values())),
            *(
                f"{number(ratios[n])} ({n})"
                for n in (f(ratios, key=ratios.get) for f in (min, max))
            ),
            len(ratios),
        ]
        for title, ratios in comparisons.items()
        if ratios
    ]
    return table(["Ratio", "Geometric mean", "Least", "Greatest", "Programs"], rows)


def markdown(title, names, saved):
    failures = "".join(
        f"- {label} failed on {name}: {saved[library][name]['error']}\n"
        for library, label in LABELS.items()
        for name in names
        if "error" in saved[library].get(name, {})
    )
    tables = [_measure_table(measure, names, saved) for measure in _TITLES]
    return "\n".join(
        [f"## {title.capitalize()}\n", *tables, _summary_table(names, saved), failures]
    )


def chart(names, saved, path):
    """Draw each compiler's warm speed-up over NumPy."""
    from matplotlib.figure import Figure

    numpy = _column(saved, "numpy", "warm", names)
    styles = {"jax": ("s", "#e69f00"), "torch": ("^", "#999999"), "jit": ("o", "#0072b2")}
    speedups = {
        library: _ratios(numpy, _column(saved, library, "warm", names)) for library in styles
    }
    order = sorted(speedups["jit"], key=speedups["jit"].get)
    if not order:
        return
    figure = Figure(figsize=(7.5, 1.2 + 0.26 * len(order)), layout="constrained")
    axes = figure.subplots()
    for library, (marker, colour) in styles.items():
        points = [
            (speedups[library][n], row) for row, n in enumerate(order) if n in speedups[library]
        ]
        if points:
            axes.scatter(
                *zip(*points), marker=marker, color=colour, label=LABELS[library], zorder=2
            )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Times as fast as NumPy, warm")
    axes.set_yticks(range(len(order)), order)
    axes.grid(color="#e5e5e5")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None})
