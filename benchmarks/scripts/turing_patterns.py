# Gray-Scott reaction and diffusion on a periodic grid. No functions: it grew out of a notebook.
import numpy as np

n = 192
Du, Dv, F, k = 0.16, 0.08, 0.060, 0.062
steps = 3000

np.random.seed(3)
U = np.ones((n, n)) + 0.02 * np.random.random((n, n))
V = 0.02 * np.random.random((n, n))
r = n // 10
U[n // 2 - r:n // 2 + r, n // 2 - r:n // 2 + r] = 0.50
V[n // 2 - r:n // 2 + r, n // 2 - r:n // 2 + r] = 0.25

for i in range(steps):
    Lu = np.roll(U, 1, 0) + np.roll(U, -1, 0) + np.roll(U, 1, 1) + np.roll(U, -1, 1) - 4 * U
    Lv = np.roll(V, 1, 0) + np.roll(V, -1, 0) + np.roll(V, 1, 1) + np.roll(V, -1, 1) - 4 * V
    uvv = U * V * V
    U += Du * Lu - uvv + F * (1 - U)
    V += Dv * Lv + uvv - (F + k) * V
    if i % 500 == 0:
        print("step", i, "mean V %.5f" % V.mean())

print("covered fraction %.4f" % (V > 0.2).mean())
print("contrast %.5f" % V.std())
