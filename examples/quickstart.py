"""The potential energy of a cloud of charges: the same function in NumPy and under jit."""

import timeit

import numpy as np

import lazyarr


def energy(position, charge):
    offset = position[:, None, :] - position[None, :, :]
    distance = np.sqrt(np.sum(offset**2, axis=-1) + 1e-6)
    pairs = charge[:, None] * charge[None, :] * np.exp(-distance) / distance
    return 0.5 * np.sum(np.triu(pairs, 1) + np.tril(pairs, -1))


def main() -> None:
    rng = np.random.default_rng(0)
    position, charge = rng.normal(size=(2000, 3)), rng.choice([-1.0, 1.0], 2000)
    compiled = lazyarr.jit(energy)
    np.testing.assert_allclose(compiled(position, charge), energy(position, charge))

    times = []
    for name, function in (("NumPy", energy), ("lazyarr", compiled)):
        times.append(min(timeit.repeat(lambda f=function: f(position, charge), number=1, repeat=3)))
        print(f"{name:8} energy {function(position, charge):.6f} in {1e3 * times[-1]:.1f} ms")
    print(f"lazyarr is {times[0] / times[1]:.1f} times as fast")


if __name__ == "__main__":
    main()
