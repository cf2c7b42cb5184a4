"""The options that the command line and the notebook cell share."""

import contextlib
from collections.abc import Collection, Iterator

from lazyarr.runtime.settings import config

OPTIONS = frozenset({"--report", "--check"})


@contextlib.contextmanager
def applied(options: Collection[str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if "--check" in options:
            stack.enter_context(config(check=True))
        if "--report" in options:
            from lazyarr.programs.report import reporting

            stack.enter_context(reporting())
        yield
