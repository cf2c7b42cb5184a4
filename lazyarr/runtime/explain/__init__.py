"""What `explain` returns: a plan as text, or as a picture in a notebook."""

from collections.abc import Sequence

from lazyarr.ir.dtypes import NDArray
from lazyarr.routine.steps import Routine
from lazyarr.runtime.compile import plan_for
from lazyarr.runtime.explain import picture, text
from lazyarr.runtime.explain.profile import measure, measure_routine
from lazyarr.runtime.explain.routines import RoutineListing
from lazyarr.runtime.explain.summary import summarise
from lazyarr.schedule.job import Job


class Explanation:
    """The plan for a computation. Print it, or display it in a notebook."""

    def __init__(self, job: Job, names: Sequence[str], arrays: Sequence[NDArray] | None) -> None:
        self._plan = plan = plan_for(job)
        if isinstance(plan, Routine):
            listing = RoutineListing(
                plan, names, None if arrays is None else measure_routine(plan, arrays)
            )
            self._summary, self._text = listing.summary, listing.text
        else:
            self._summary = summarise(
                plan, names, None if arrays is None else measure(plan, arrays)
            )
            self._text = text.render(plan, self._summary)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return picture.render(self._summary, self._text)


def explain_job(
    job: Job, names: Sequence[str], arrays: Sequence[NDArray] | None = None
) -> Explanation:
    """Explain `job`, whose parameters have `names`. Given `arrays`, time it on copies of them."""
    return Explanation(job, names, arrays)
