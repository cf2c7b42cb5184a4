"""A plan as HTML: a box for each step, and an arrow for each buffer that passes between two."""

import os
from html import escape

from lazyarr.runtime.explain.summary import StepSummary, Summary

_MAX_STEPS = 40
_MAX_SOURCES = 6
_MAX_CHARACTERS = 88
_LEFT, _WIDTH, _LINE, _GAP = 150, 660, 17, 16
_INK, _FAINT, _WARNING = "#1b1f24", "#57606a", "#b3411b"


def render(summary: Summary, text: str) -> str:
    shapes: list[str] = []
    top = 8
    producer: dict[str, int] = {}
    """The height at which each buffer was last written."""
    for step in summary.steps[:_MAX_STEPS]:
        lines = _lines(step)
        height = _LINE * len(lines) + 10
        fill = "#e7f0fb" if step.kernel else "#fbf3df"
        shapes.append(
            f'<rect x="{_LEFT}" y="{top}" width="{_WIDTH}" height="{height}" rx="6" '
            f'fill="{fill}" stroke="{_FAINT}"/>'
        )
        shapes += [
            _label(_LEFT + 10, top + _LINE * row, line, style)
            for row, (line, style) in enumerate(lines, 1)
        ]
        for start in {producer[name] for name in step.reads if name in producer}:
            names = ", ".join(name for name in step.reads if producer.get(name) == start)
            shapes += _arrow(start, top + 12, names)
        producer.update(dict.fromkeys(step.writes, top + height - 10))
        top += height + _GAP
    more = len(summary.steps) - _MAX_STEPS
    return (
        f"<div><p><b>{escape(summary.headline)}</b>; {escape(summary.memory)}</p>"
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 8}" height="{top}" '
        f'font-family="monospace" font-size="12" style="background:white">{"".join(shapes)}</svg>'
        + f"<p>... and {more} more steps</p>" * (more > 0)
        + f"<details><summary>Graphs and loops</summary><pre>{escape(text)}</pre></details></div>"
    )


def _lines(step: StepSummary) -> list[tuple[str, str]]:
    flow = f"{', '.join(step.reads) or 'nothing'} → {', '.join(step.writes)}"
    lines = [(f"{step.title}  {step.timing}", f'fill="{_INK}" font-weight="bold"')]
    lines.append((flow, f'fill="{_INK}"'))
    if step.overwrites:
        lines.append((f"overwrites {', '.join(step.overwrites)}", f'fill="{_WARNING}"'))
    for source in step.sources[:_MAX_SOURCES]:
        place, _, code = source.partition("  ")
        lines.append((f"{os.path.basename(place)}  {code}", f'fill="{_FAINT}"'))
    if len(step.sources) > _MAX_SOURCES:
        lines.append((f"... and {len(step.sources) - _MAX_SOURCES} more lines", f'fill="{_FAINT}"'))
    return lines


def _label(x: int, y: int, words: str, style: str) -> str:
    if len(words) > _MAX_CHARACTERS:
        words = words[: _MAX_CHARACTERS - 1] + "…"
    return f'<text x="{x}" y="{y}" {style} xml:space="preserve">{escape(words)}</text>'


def _arrow(start: int, end: int, names: str) -> list[str]:
    bend = _LEFT - min(24 + (end - start) // 6, 100)
    apex = (_LEFT + 3 * bend) // 4
    return [
        f'<path d="M{_LEFT} {start} C{bend} {start} {bend} {end} {_LEFT - 6} {end}" '
        f'fill="none" stroke="{_FAINT}"/>',
        f'<path d="M{_LEFT} {end} l-8 -4 v8 z" fill="{_FAINT}"/>',
        _label(apex - 6, (start + end) // 2 + 4, names[:14], f'fill="{_INK}" text-anchor="end"'),
    ]
