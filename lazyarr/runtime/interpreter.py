"""A job that runs node by node through NumPy. It has the interface of an `Executable`."""

import functools
from collections.abc import Sequence

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.interpret import Runner
from lazyarr.ops.effects import interpreting
from lazyarr.runtime.copies import store_changes
from lazyarr.runtime.float_errors import Deliver, listening_interpreter
from lazyarr.runtime.libraries import calling_libraries
from lazyarr.runtime.stops import Checkpoint, Observer, Stopped
from lazyarr.schedule.job import Job


class Interpreter:
    is_atomic = is_tiny = False
    fits = None

    def __init__(self, job: Job, debug_nans: bool, deliver: Deliver | None = None) -> None:
        self._job = job
        self._evaluate = listening_interpreter(job.graph, deliver, debug_nans=debug_nans)
        self.is_long = bool(job.commits)

    def runner(self, *, has_stores: bool = False) -> Runner:
        return lambda *arrays: self.observed(None, arrays)

    def observed(self, observer: Observer | None, arrays: Sequence[NDArray]) -> list[NDArray]:
        job = self._job
        last: Checkpoint | None = None
        originals = {i: arrays[i].copy("K") for _, i in job.writes if job.copies_back}

        def on_commit(number: int, values: Sequence[NDArray], marks: list[bytes]) -> None:
            nonlocal last
            idle = {i: functools.partial(store_changes, x) for i, x in originals.items()}
            last = checkpoint = Checkpoint(number, values, marks, idle)
            if observer is not None:
                observer.pause(lambda: checkpoint)

        outer, interpreting.on_commit = interpreting.on_commit, on_commit if job.commits else None
        if observer is not None:
            observer.can_stop = lambda: interpreting.on_commit is not outer
        try:
            with calling_libraries():
                given = dict(enumerate(arrays)) | {i: x.copy("K") for i, x in originals.items()}
                results = list(self._evaluate(*given.values()))
        except BaseException as error:
            if job.is_resumable:
                raise Stopped(error, last) from None
            raise
        finally:
            interpreting.on_commit = outer
        for output, written in job.writes if job.copies_back else ():
            store_changes(originals[written], arrays[written], results[output])
            results[output] = arrays[written]
        return results
