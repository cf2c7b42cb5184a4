"""Collapse of a cold star cluster: direct summation of softened gravity, with leapfrog steps."""

import numpy as np

HOT = "accelerations"

G = 1.0
SOFTENING = 0.05


def accelerations(pos, mass):
    x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inv_r3 = (dx**2 + dy**2 + dz**2 + SOFTENING**2) ** -1.5
    return G * np.hstack(((dx * inv_r3) @ mass, (dy * inv_r3) @ mass, (dz * inv_r3) @ mass))


def energy(pos, vel, mass):
    r = np.sqrt(((pos[:, None] - pos[None]) ** 2).sum(-1) + SOFTENING**2)
    return 0.5 * np.sum(mass * vel**2) - G * np.sum(np.triu(mass * mass.T / r, 1))


def main():
    rng = np.random.default_rng(5)
    n, dt, steps = 400, 0.001, 700
    mass = np.full((n, 1), 1.0 / n)
    pos = rng.normal(size=(n, 3))
    vel = 0.1 * rng.normal(size=(n, 3))
    vel -= np.mean(mass * vel, 0) / np.mean(mass)
    acc = accelerations(pos, mass)
    radii = []
    for step in range(steps):
        vel += acc * dt / 2
        pos += vel * dt
        acc = accelerations(pos, mass)
        vel += acc * dt / 2
        radii.append(np.median(np.linalg.norm(pos, axis=1)))
        if step % 100 == 0:
            print(f"t = {step * dt:.3f}  E = {energy(pos, vel, mass):.5f}  r_half = {radii[-1]:.4f}")
    return pos, np.array(radii)


if __name__ == "__main__":
    main()
