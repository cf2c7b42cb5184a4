"""Runs generated text so that its functions have source, which capture needs."""

import hashlib
import linecache


def compiled_source(source):
    filename = f"<program {hashlib.sha1(source.encode()).hexdigest()}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    return compile(source, filename, "exec")


def execute(source, **names):
    """Return the namespace that `source` leaves, when it starts from `names`."""
    exec(compiled_source(source), names)
    return names
