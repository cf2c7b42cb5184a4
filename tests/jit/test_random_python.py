"""`jit` on random functions with objects, branches, loops and exceptions."""

import random

from tests.guard_pages import SIDES, guard_pages
from tests.jit import python_functions
from tests.seeds import SALT, seeds


@seeds(1)
def test_random_function(seed):
    rng = random.Random(f"functions {seed}{SALT}")
    with guard_pages(rng.choice(SIDES)):
        python_functions.compare(rng, python_functions.Writer(rng).source(), seed)
