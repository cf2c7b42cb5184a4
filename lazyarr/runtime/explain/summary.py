"""The facts about a plan that both its text and its picture show."""

import linecache
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality
from lazyarr.ir.trace import Origin, format_origin
from lazyarr.schedule.buffers import Buffer
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.plan import Plan
from lazyarr.schedule.stage import Storage
from lazyarr.schedule.tiling import Kernel


@dataclass
class StepSummary:
    title: str
    kernel: Kernel | None
    sources: list[str]
    reads: list[str]
    writes: list[str]
    overwrites: list[str]
    """Those of `writes` that held another value before."""
    timing: str = ""


@exact_equality
class Summary(NamedTuple):
    headline: str
    parameters: Sequence[str]
    names: dict[Buffer, str]
    steps: list[StepSummary]
    memory: str


def in_units(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 1000:
            return f"{nbytes:.3g} {unit}" if nbytes < 999.5 else f"{nbytes:.0f} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} TB"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def summarise(plan: Plan, parameters: Sequence[str], seconds: Sequence[float] | None) -> Summary:
    memory, names = plan.memory, _buffer_names(plan, parameters)
    held = {s for s in memory.buffers if s.parameter is not None}
    used = {memory.buffers[storage] for storage in held}

    def named(storages: Iterable[Storage]) -> list[str]:
        return list(dict.fromkeys(names[memory.buffers[storage]] for storage in storages))

    steps: list[StepSummary] = []
    kernels = 0
    for step in (*plan.steps, *plan.copies_back):
        reads, writes, updated, origins = _effects(plan, step)
        writes = [storage for storage in writes if storage not in memory.window_start]
        reads = [s for s in reads if s in held and s not in memory.window_start]
        reused = [
            storage
            for storage in writes
            if (storage not in held and memory.buffers[storage] in used)
            or storage in memory.overwrites
            or storage in updated
            or storage.parameter is not None
        ]
        kernel = step if isinstance(step, Kernel) else None
        title = f"kernel {kernels}" if isinstance(step, Kernel) else f"call {step.node.op.name}"
        kernels += kernel is not None
        sources = [source_line(origin) for origin in sorted(set(origins))]
        steps.append(
            StepSummary(title, kernel, sources, named(reads), named(writes), named(reused))
        )
        if seconds is not None:
            taken, moved = seconds[len(steps) - 1], sum(s.nbytes for s in (*reads, *writes))
            steps[-1].timing = f"{1e3 * taken:.3f} ms, {moved / max(taken, 1e-9) / 1e9:.1f} GB/s"
        held.update(writes)
        used.update(memory.buffers[storage] for storage in writes)

    results = sum(b.nbytes for b in names if b.result is not None and b.parameter is None)
    slots = {b.slot: b.nbytes for b in sorted(names, key=lambda b: b.nbytes) if b.result is None}
    temporaries = memory.temporary_bytes + sum(n for slot, n in slots.items() if slot is not None)
    peak = results + temporaries + memory.scratch_bytes
    return Summary(
        f"{counted(kernels, 'kernel')}, {counted(len(steps) - kernels, 'library call')}",
        parameters,
        names,
        steps,
        f"planned peak memory: {in_units(peak)} (results {in_units(results)}, temporaries "
        f"{in_units(temporaries)}, scratch {in_units(memory.scratch_bytes)} a thread)",
    )


def _effects(
    plan: Plan, step: Kernel | NumpyStep
) -> tuple[list[Storage], list[Storage], set[Storage], list[Origin]]:
    """Return what a step reads, writes, and updates where it lies, and its source lines."""
    if isinstance(step, NumpyStep):
        read, written = (
            [plan.places[n].storage for n in ns] for ns in (step.sources, step.results)
        )
        return read, written, set(), [step.node.origin]
    accesses = [access for part in step.parts for access in part.stage.accesses()]
    updated = {
        storage for storage, access, writes in accesses if writes and access.value in plan.in_place
    }
    return (
        list(dict.fromkeys(storage for storage, _, writes in accesses if not writes)),
        list(dict.fromkeys(storage for storage, _, writes in accesses if writes)),
        updated,
        [origin for part in step.parts for origin in part.stage.origins],
    )


def _buffer_names(plan: Plan, parameters: Sequence[str]) -> dict[Buffer, str]:
    names: dict[Buffer, str] = {}
    counts = {"result": 0, "temp": 0, "tile": 0}
    for buffer in dict.fromkeys(plan.memory.buffers.values()):
        if buffer.parameter is not None:
            names[buffer] = parameters[buffer.parameter]
            continue
        kind = "tile" if buffer.is_scratch else "temp" if buffer.result is None else "result"
        names[buffer] = f"{kind}{counts[kind]}"
        counts[kind] += 1
    return names


def source_line(origin: Origin) -> str:
    return f"{format_origin(origin)}  {linecache.getline(*origin).strip()}".rstrip()
