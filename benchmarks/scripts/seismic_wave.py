# An acoustic shot through a layered earth, with a sponge at the edges and a line of receivers.
import numpy as np

nz, nx, nt = 240, 320, 1800
h, dt, f0 = 5.0, 0.0006, 18.0

velocity = np.full((nz, nx), 1800.0)
velocity[80:] = 2600.0
velocity[160:] = 3400.0
courant2 = (velocity * dt / h) ** 2

sponge = np.ones((nz, nx))
for j in range(30):
    damping = np.exp(-(0.012 * (30 - j)) ** 2)
    sponge[-1 - j, :] *= damping
    sponge[:, j] *= damping
    sponge[:, -1 - j] *= damping

t = np.arange(nt) * dt - 1.2 / f0
ricker = (1 - 2 * (np.pi * f0 * t) ** 2) * np.exp(-(np.pi * f0 * t) ** 2)

p, p_old = np.zeros((nz, nx)), np.zeros((nz, nx))
gather = np.zeros((nt, nx // 4))
for it in range(nt):
    lap = np.zeros_like(p)
    lap[2:-2, 2:-2] = (-5 * p[2:-2, 2:-2]
                       + 4 / 3 * (p[1:-3, 2:-2] + p[3:-1, 2:-2] + p[2:-2, 1:-3] + p[2:-2, 3:-1])
                       - 1 / 12 * (p[:-4, 2:-2] + p[4:, 2:-2] + p[2:-2, :-4] + p[2:-2, 4:]))
    p_new = (2 * p - p_old + courant2 * lap) * sponge
    p_new[6, nx // 2] += ricker[it]
    p_old, p = p * sponge, p_new
    gather[it] = p[4, ::4]

print(f"peak amplitude {np.abs(gather).max():.5g}")
print("trace energies", np.round((gather**2).sum(axis=0)[::10], 4))
