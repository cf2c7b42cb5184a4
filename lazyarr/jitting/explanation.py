"""What `explain` says of a jitted function: its lines, its state, and then its plan."""

import html
import linecache
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.dask import refuse_to_explain
from lazyarr.ir.trace import Origin, format_origin
from lazyarr.jitting.compiled import Compiled
from lazyarr.jitting.regions.findings import Break, Failure
from lazyarr.jitting.regions.survey import survey
from lazyarr.jitting.traces import Refusal
from lazyarr.runtime.explain import explain_job


class Report:
    """Prints, and displays in a notebook. Any other attribute is that of the plan's explanation."""

    def __init__(self, notes: Sequence[str], plan: Any = None) -> None:
        self._notes, self._explanation = "\n".join(notes), plan

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_explanation"), name)

    def __repr__(self) -> str:
        return self._notes if self._explanation is None else f"{self._explanation}\n\n{self._notes}"

    def _repr_html_(self) -> str:
        picture = "" if self._explanation is None else self._explanation._repr_html_()
        return f"{picture}<pre>{html.escape(self._notes)}</pre>"


def explain(
    compiled: Compiled, args: Sequence[Any], kwargs: dict[str, Any], profile: bool
) -> Report:
    trace = compiled.find(args, kwargs)
    if isinstance(trace, Refusal):
        return Report(_in_regions(compiled, trace, args, kwargs))
    program, captured, inputs = trace.program, trace.captured, trace.inputs(args, kwargs)
    refuse_to_explain(program.pending(inputs))
    arrays = program.arrays(inputs)
    job = program.job(arrays)
    if profile:
        for i in job.mutable.union(parameter for _, parameter in job.writes):
            arrays[i] = np.copy(arrays[i])
        job = program.job(arrays)
    notes = [f"compiled: {', '.join(line_ranges(captured.lines)) or 'all of ' + compiled.name}"]
    for title, labels in (("reads", captured.reads), ("writes", captured.writes)):
        notes += [f"state that it {title}: {', '.join(dict.fromkeys(labels))}"] if labels else []
    # Timing runs the graph, and a draw would advance the user's generator.
    is_timed = profile and not captured.sources.loans
    notes += ["not timed, since it draws random numbers"] if profile and not is_timed else []
    return Report(
        notes,
        explain_job(
            job._replace(commits=None) if is_timed else job,
            program.names,
            arrays if is_timed else None,
        ),
    )


def _in_regions(
    compiled: Compiled, refusal: Refusal, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[str]:
    if (problem := refusal.declined.problem) is None:
        return [f"plain: all of {compiled.name}, because it raises an exception"]
    found = survey(compiled.function, args, kwargs)
    if found is None or not found.plain:
        first = Failure(Break(problem.origin, problem.reason), problem.callers)
        return [f"plain: all of {compiled.name}, because of", *_describe(first)]
    notes = ["plain:", *(line for failure in found.plain for line in _describe(failure))]
    for title, lines in (
        ("compiled, in regions that repay it", found.compiled),
        ("captured when they run, since they need a plain line's result", found.later),
    ):
        notes += [f"{title}: {', '.join(line_ranges(lines, gap=0))}"] if lines else []
    return notes


def _describe(failure: Failure) -> list[str]:
    problem = failure.problem
    lines = [f"  {format_origin(problem.origin)}: {linecache.getline(*problem.origin).strip()}"]
    lines.append(f"    {problem.reason}")
    return lines + [f"    called from {format_origin(line)}" for line in reversed(failure.callers)]


def line_ranges(lines: Sequence[Origin], gap: int = 2) -> list[str]:
    """Return text such as `model.py:3-9` for each run of lines, allowing for gaps."""
    ranges: list[list[Any]] = []
    for name, line in sorted(lines):
        if ranges and ranges[-1][0] == name and line <= ranges[-1][2] + gap + 1:
            ranges[-1][2] = line
        else:
            ranges.append([name, line, line])
    return [f"{name}:{a}" + (f"-{b}" if b > a else "") for name, a, b in ranges]
