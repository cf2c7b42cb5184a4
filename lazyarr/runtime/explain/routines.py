"""A routine as text: its loops and branches, with the statements and kernels inside them."""

from collections.abc import Iterator, Sequence

from lazyarr.ir.node import Node
from lazyarr.ops.sources import CONSTANT
from lazyarr.routine import steps as s
from lazyarr.runtime.explain.summary import (
    StepSummary,
    Summary,
    counted,
    in_units,
    source_line,
    summarise,
)
from lazyarr.runtime.explain.text import parameter_text, shortened, step_lines

_MAX_LINES = 1000


class RoutineListing:
    def __init__(self, routine: s.Routine, names: Sequence[str], seconds: float | None) -> None:
        self._values: dict[Node, str] = {}
        self._slots = dict(zip(routine.arguments, names))
        self._boxes: list[StepSummary] = []
        self._scratch = 0
        lines = shortened(list(self._body(routine.body, "")), _MAX_LINES)
        steps = list(s.walk(routine.body))
        kernels = sum(len(step.plan.steps) for step in steps if isinstance(step, s.Kernels))
        loops, branches, calls = (
            sum(isinstance(step, kind) for step in steps)
            for kind in (s.Loop, s.Branch, s.OutsideCall)
        )
        headline = (
            f"{counted(kernels, 'kernel')}, {counted(calls, 'library call')}, in one machine "
            f"function with {counted(loops, 'loop')} and {branches} branch{'es' * (branches != 1)}"
        ) + ("" if seconds is None else f": {1e3 * seconds:.3f} ms")
        own = [slot for slot in self._slots if slot.argument is None and slot.row_of is None]
        peak = sum(slot.nbytes for slot in own) + self._scratch
        tapes = sum(slot.nbytes for slot in own if slot.grows)
        memory = f"planned peak memory: {in_units(peak)}"
        memory += f", and {in_units(tapes)} of tape for each step" * bool(tapes)
        fired = ", ".join(f"{name} x{count}" for name, count in routine.fired.most_common())
        results = f"return {', '.join(map(self._slot, routine.results))}"
        self.summary = Summary(headline, names, {}, self._boxes, memory)
        self.text = "\n".join(
            [headline, "", f"rewrites: {fired or 'none'}", "", *lines, results, "", memory]
        )

    def _value(self, node: Node) -> str:
        if node.op is CONSTANT:
            return str(node.params["value"])
        return self._values.setdefault(node, f"v{len(self._values)}")

    def _list(self, nodes: Sequence[Node]) -> str:
        return ", ".join(map(self._value, nodes))

    def _slot(self, slot: s.Slot) -> str:
        if slot.row_of is not None:
            return f"{self._slot(slot.row_of)}[row]"
        kind = "tape" if slot.is_tape else "array" if slot.result is None else "result"
        return self._slots.setdefault(slot, f"{kind}{len(self._slots)}")

    def _body(self, steps: Sequence[s.Step], indent: str) -> Iterator[str]:
        for step in steps:
            if isinstance(step, s.Loop):
                yield from self._loop(step, indent)
            elif isinstance(step, s.Branch):
                heads = f"if {self._value(step.predicate)}:  # {source_line(step.origin)}", "else:"
                for head, arm in zip(heads, step.arms):
                    yield indent + head
                    yield from self._body(arm.body, indent + "  ")
                    yield from self._assign(step.results, arm.results, indent + "  ")
            else:
                yield from (indent + line for line in self._statement(step))

    def _assign(self, targets: Sequence[Node], values: Sequence[Node], indent: str) -> list[str]:
        return [f"{indent}{self._list(targets)} = {self._list(values)}"] if targets else []

    def _loop(self, loop: s.Loop, indent: str) -> Iterator[str]:
        leaves = [carry.leaf for carry in loop.carries]
        yield from self._assign(leaves, [carry.first for carry in loop.carries], indent)
        counter = self._value(loop.counter)
        steps = f"range({self._value(loop.count)})" if loop.count else "count()"
        notes = [f"if {self._value(loop.start)}"] if loop.start else []
        notes += ["in reverse"] * loop.reverse + ["shared among threads"] * bool(loop.threads)
        notes += [f"{loop.vectors.lanes} lanes"] if loop.vectors else []
        title = f"for {counter} in {steps}:  # {', '.join([*notes, source_line(loop.origin)])}"
        self._boxes.append(
            StepSummary(f"loop over {steps}", None, [source_line(loop.origin)], [], [], [])
        )
        yield indent + title
        yield from self._body(loop.body, indent + "  ")
        yield from self._assign(leaves, [carry.update for carry in loop.carries], indent + "  ")
        if loop.again:
            yield f"{indent}  if not {self._value(loop.again)}: break"
        self._values.update((carry.last, self._value(carry.leaf)) for carry in loop.carries)

    def _statement(self, step: s.Step) -> Iterator[str]:
        match step:
            case s.Compute(node=node) if node.op is not CONSTANT:
                if step.table:
                    formula = f"{self._slot(step.table.slot)}[{self._list(node.inputs[1:])}]"
                else:
                    params = [
                        f"{key}={parameter_text(value)}" for key, value in node.params.items()
                    ]
                    formula = (
                        f"{node.op.name}({', '.join([*map(self._value, node.inputs), *params])})"
                    )
                yield f"{self._value(node)}: {node.dtype}{list(node.shape)} = {formula}"
            case s.Load():
                offset = f" + {step.source.offset}" * bool(step.source.offset)
                yield f"{self._value(step.node)} = load({self._slot(step.source.slot)}{offset})"
            case s.Store():
                yield f"{self._slot(step.target)}[...] = {self._value(step.node)}"
            case s.Write(node=node):
                _, value, *indices = node.inputs
                where = self._list(indices) or parameter_text(node.params["region"])[1:-1]
                sign = f"{combine.name}=" if (combine := node.params.get("combine")) else "="
                yield f"{self._slot(step.target)}[{where}] {sign} {self._value(value)}"
            case s.Copy():
                yield f"{self._slot(step.target)}[...] = {self._slot(step.source)}"
            case s.CommitPoint():
                yield (
                    "commit" if step.unless is None else f"if not {self._value(step.unless)}: leave"
                )
            case s.Taping(node=node) if step.slots:
                tapes = ", ".join(map(self._slot, step.slots))
                yield f"{self._value(node)} = reserve({self._value(node.inputs[0])}, {tapes})"
            case s.Seek():
                yield f"row = {self._value(step.position)}"
            case s.Swap():
                yield f"swap({self._slot(step.first)}, {self._slot(step.second)})"
            case s.Kernels(plan=plan):
                summary = summarise(plan, [self._slot(view.slot) for view in step.arguments], None)
                self._boxes += summary.steps
                self._scratch = max(
                    self._scratch, plan.memory.temporary_bytes + plan.memory.scratch_bytes
                )
                results = ", ".join(map(self._slot, step.results))
                yield f"{results} = {counted(len(plan.steps), 'kernel')}:"
                yield from (
                    "  " + line for box in summary.steps for line in step_lines(plan, summary, box)
                )
            case s.OutsideCall(node=node):
                reads = [
                    self._slot(v.slot) if v else self._value(x)
                    for x, v in zip(node.inputs, step.operands)
                ]
                writes = [
                    self._slot(step.targets[i]) if i in step.targets else self._value(x)
                    for i, x in step.results.items()
                ]
                self._boxes.append(
                    StepSummary(
                        f"call {node.op.name}", None, [source_line(node.origin)], reads, writes, []
                    )
                )
                call = f"call {node.op.name}({', '.join(reads)})"
                yield f"{', '.join(writes)} = {call}  # {source_line(node.origin)}"
