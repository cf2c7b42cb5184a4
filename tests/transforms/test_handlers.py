"""An `except` cannot hide that a transform lacks a value."""

import math

import numpy as np
import pytest

import lazyarr as xp


def safe_log(x):
    try:
        return math.log(x)
    except ValueError:
        return x * x


def test_a_handler_is_not_taken_for_lazyarrs_own_error():
    with pytest.raises(ValueError, match="float"):
        xp.grad(safe_log)(3.0)
    with pytest.raises(ValueError, match="float"):
        xp.vmap(safe_log)(np.ones(2))
