"""Drops the steps and carries that nothing needs, however deep the loops that pass them on."""

from collections.abc import Sequence

from lazyarr.ir.node import Node
from lazyarr.ops.effects import CHECK, FOREIGN, KEEP
from lazyarr.routine.steps import (
    Branch,
    CommitPoint,
    Compute,
    Loop,
    OutsideCall,
    Step,
    Taping,
    bodies,
    operands,
)
from lazyarr.routine.tapes import RECALL, SAVE, Reel, Tape

_Item = Node | Step | Tape | Reel


def drop_dead_steps(body: list[Step], outputs: Sequence[Node]) -> None:
    needs: dict[_Item, list[_Item]] = {}
    pending: list[_Item] = [*outputs]
    _link(body, [], needs, pending)
    live = set(pending)
    for item in pending:
        for needed in needs.get(item, ()):
            if needed not in live:
                live.add(needed)
                pending.append(needed)
    _sweep(body, live)


def _link(
    steps: Sequence[Step],
    around: list[Step],
    needs: dict[_Item, list[_Item]],
    roots: list[_Item],
) -> None:
    """Note what each step and value needs. Effects are `roots`: their tokens are gone by now."""
    for step in steps:
        needs[step] = [*around]
        if isinstance(step, Compute | OutsideCall):
            needs[step] += step.node.inputs
            made = step.results.values() if isinstance(step, OutsideCall) else [step.node]
            needs.update((node, [step]) for node in made)
            roots += [step] * (step.node.op in (CHECK, KEEP, FOREIGN))
        elif isinstance(step, Taping):
            node = step.node
            needs[step] += node.inputs
            needs[node] = [step]
            if node.op is SAVE:
                needs[node.params["tape"]] = [step, node.params["tape"].reel]
            elif node.op is RECALL:
                needs[step].append(node.params["tape"])
            else:
                needs[step] += filter(None, [node.params["reel"].root])
                needs.setdefault(node.params["reel"], []).append(step)
        elif isinstance(step, CommitPoint):
            needs[step] += operands(step)
            roots.append(step)
        elif isinstance(step, Branch):
            needs[step].append(step.predicate)
            for result, *values in zip(step.results, *(arm.results for arm in step.arms)):
                needs[result] = [step, *values]
        elif isinstance(step, Loop):
            needs[step] += filter(None, (step.count, step.start, step.again))
            needs[step.steps_taken] = [step]
            needs.update((leaf, [sequence]) for leaf, sequence in step.rows.items())
            needs.update((stack, [step, row]) for stack, row in step.stacks.items())
            for carry in step.carries:
                needs[carry.leaf], needs[carry.last] = (
                    [carry.first, carry.update],
                    [step, carry.leaf],
                )
        for inner in bodies(step):
            _link(inner, [step], needs, roots)


def _sweep(steps: list[Step], live: set[_Item]) -> None:
    steps[:] = [step for step in steps if step in live]
    for step in steps:
        if isinstance(step, Branch):
            for values in (*(arm.results for arm in step.arms), step.results):
                values[:] = [x for x, result in zip(values, step.results) if result in live]
        elif isinstance(step, Loop):
            step.carries = [carry for carry in step.carries if carry.leaf in live]
            step.rows = {leaf: x for leaf, x in step.rows.items() if leaf in live}
            step.stacks = {stack: x for stack, x in step.stacks.items() if stack in live}
        for inner in bodies(step):
            _sweep(inner, live)
