"""Turns IR into object code, with llvmlite. Call everything here through `shielded`."""

import enum
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SCALAR_PASSES_LEVEL = 2
"""Which of LLVM's function simplification pipelines `Effort.SCALAR_PASSES` runs.

Level 1 is SROA, early CSE, SimplifyCFG, InstCombine, loop rotation, LICM, induction variables and
dead code. Level 2 adds GVN, jump threading and dead stores.
Both use type-based alias analysis, and neither vectorises. llvmlite offers LICM and GVN only so.
"""

# The loader reserves whole pages for an image's sections but forgets the table of addresses that
# calls go through, and then aborts. One writable byte reserves a page, which has room for it.
_WRITABLE_PAGE = "@lazyarr_writable = global i8 1\n"


class Effort(enum.Enum):
    """How hard LLVM works on a module."""

    LEAST = enum.auto()
    """Quick instruction selection, in a quarter of the time, for code that only dispatches."""
    BACK_END = enum.auto()
    """For explicit vectors, which need no passes."""
    SCALAR_PASSES = enum.auto()
    """For loops of scalars."""


@functools.cache
def binding() -> Any:
    """Return `llvmlite.binding`, which programs that compile nothing need not wait for."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # llvmlite lists these classes' bases in the wrong order, and so never frees a pass manager.
    for manager in (llvm.FunctionPassManager, llvm.ModulePassManager):
        manager._dispose = llvm.newpassmanagers.NewPassManager._dispose
    return llvm


class CodeGenerator:
    """LLVM's back end for one system and CPU, in LLVM's names for them."""

    def __init__(self, triple: str, cpu: str, features: str) -> None:
        self.triple, self.cpu, self.features = triple, cpu, features
        self.compact = triple.startswith("x86_64") and "linux" in triple
        """Whether the loader can keep an image in one piece, and reach other code through stubs.

        Constants are then addressed relative to the code, which saves an instruction on each.
        """
        self._machine_at = functools.cache(self._new_machine)

    def _machine(self, effort: Effort) -> Any:
        return self._machine_at(0 if effort is Effort.LEAST else 2)

    def _new_machine(self, level: int) -> Any:
        if self.compact:
            model = {"reloc": "pic", "codemodel": "small"}
        else:
            model = {"reloc": "static" if self.triple.startswith("x86") else "default"}
        target = binding().Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=level, jit=True, **model)

    @functools.cached_property
    def _data_layout(self) -> str:
        return str(self._machine(Effort.BACK_END).target_data)

    @contextmanager
    def _parsed(self, text: str) -> Iterator[Any]:
        # A context keeps every constant and type that it has seen, so each module gets its own.
        llvm = binding()
        head = f'target triple = "{self.triple}" target datalayout = "{self._data_layout}" '
        with llvm.create_context() as context, llvm.parse_assembly(head + text, context) as module:
            module.verify()
            yield module

    def _optimise(self, module: Any) -> None:
        llvm = binding()
        with llvm.create_pipeline_tuning_options(SCALAR_PASSES_LEVEL) as options:
            options.loop_unrolling = False
            for function in [each for each in module.functions if not each.is_declaration]:
                # A builder serves one run: it keeps callbacks that point into that run's stack.
                with (
                    llvm.create_pass_builder(
                        self._machine(Effort.SCALAR_PASSES), options
                    ) as builder,
                    builder.getFunctionPassManager() as passes,
                ):
                    passes.run(function, builder)

    def compile(self, text: str, effort: Effort = Effort.BACK_END) -> bytes:
        """Return an object file."""
        with self._parsed(text + "\n" + _WRITABLE_PAGE) as module, _in_written_order():
            if effort is Effort.SCALAR_PASSES:
                self._optimise(module)
            return bytes(self._machine(effort).emit_object(module))

    def assembly(self, text: str, effort: Effort = Effort.BACK_END) -> str:
        with self._parsed(text) as module, _in_written_order():
            if effort is Effort.SCALAR_PASSES:
                self._optimise(module)
            return str(self._machine(effort).emit_assembly(module))


@contextmanager
def _in_written_order() -> Iterator[None]:
    """Turn off LLVM's instruction schedulers, which numba's own functions get back.

    To save registers they undo the interleaving of a wide vector's parts, and the CPU then
    waits on one long chain at a time. They also take a quarter of the compile time.
    """
    llvm = binding()
    with llvm.ffi.lib._lock:  # the options are global, and numba may compile on another thread
        try:
            llvm.set_option("lazyarr", "-enable-misched=false")
            llvm.set_option("lazyarr", "-disable-post-ra=true")
            yield
        finally:
            llvm.set_option("lazyarr", "-enable-misched=true")
            llvm.set_option("lazyarr", "-disable-post-ra=false")


def _host_features() -> str:
    try:
        features = binding().get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on this system, and goes by the CPU's name
        return ""
    if os.environ.get("NUMBA_ENABLE_AVX", "").strip() == "0":
        features.update({name: False for name in features if name.startswith("avx")})
    return str(features.flatten())


@functools.cache
def native() -> CodeGenerator:
    """Return the generator for this process. It reads numba's variables as numba does."""
    llvm = binding()
    cpu = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
    features = "" if cpu.lower() == "generic" and "NUMBA_CPU_NAME" in os.environ else None
    features = os.environ.get("NUMBA_CPU_FEATURES", features)
    triple = llvm.get_process_triple()
    return CodeGenerator(triple, cpu, _host_features() if features is None else features)
