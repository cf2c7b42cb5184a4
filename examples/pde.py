"""Gray-Scott reaction and diffusion on a periodic grid: NumPy code with one import changed.

Run `python examples/pde.py [picture.png]`.
"""

import sys

from matplotlib.figure import Figure

import lazyarr as np

SIZE, STEPS = 128, 5000
FEED, KILL = 0.037, 0.06


def laplacian(field):
    wrapped = np.pad(field, 1, mode="wrap")
    neighbours = wrapped[:-2, 1:-1] + wrapped[2:, 1:-1] + wrapped[1:-1, :-2] + wrapped[1:-1, 2:]
    return neighbours - 4 * field


@np.jit
def step(u, v, dt):
    """Advance both concentrations, in place."""
    reaction = u * v**2
    u += dt * (0.2 * laplacian(u) - reaction + FEED * (1 - u))
    v += dt * (0.1 * laplacian(v) + reaction - (FEED + KILL) * v)


def initial_state():
    u, v = np.ones((SIZE, SIZE)), np.zeros((SIZE, SIZE))
    y, x = np.ogrid[:SIZE, :SIZE]
    for row, column in np.random.default_rng(0).integers(SIZE, size=(12, 2)):
        drop = np.hypot(y - row, x - column) < 5
        u[drop], v[drop] = 0.5, 0.25
    return u, v


def main(path="pde.png"):
    u, v = initial_state()
    for _ in range(STEPS):
        step(u, v, 1.0)

    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(v, cmap="magma", origin="lower"), label="concentration of v")
    axes.set(title=f"Gray-Scott pattern after {STEPS} steps", xlabel="x", ylabel="y")
    figure.savefig(path, dpi=120)
    print(f"saved {path}: the mean concentration is {v.mean():.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
