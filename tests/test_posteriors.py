"""The benchmark's models, as they are written: values, gradients and Hessians."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from benchmarks import posteriors


@pytest.mark.parametrize("model", posteriors.POSTERIORS, ids=lambda model: model.__name__)
def test_derivatives_match_differences(model):
    q, *data = posteriors.arguments(model)
    if model in (posteriors.arma, posteriors.garch, posteriors.hidden_markov):
        data = [data[0][:20]]
    if model is posteriors.lynx_and_hares:
        data = [data[0][:3] / 4, data[1][:, :3], 1e-9]
    u, v = np.random.default_rng(1).normal(size=(2, len(q))) / np.sqrt(len(q))

    def at(along_u, along_v):
        return model(q + 1e-4 * (along_u * u + along_v * v), *data)

    with xp.config(backend="numpy"):
        value, slope = xp.jit(xp.value_and_grad(model), strict=True)(q, *data)
        curvature = xp.hessian(model)(q, *data)
    assert_allclose(value, at(0, 0), 1e-11)
    assert_allclose(slope @ u, (at(1, 0) - at(-1, 0)) / 2e-4, 1e-5)
    bend = (at(1, 1) - at(1, -1) - at(-1, 1) + at(-1, -1)) / 4e-8
    assert_allclose(u @ curvature @ v, bend, 1e-4, 1e-4)
