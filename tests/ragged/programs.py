"""Short programs on `x` (7), `y` (9), `a` (5, 6), `b` (6, 6), `p` (7 integers), `i`, `j` and `k`.

Statements are separated by semicolons, and the last is the result.
"""

SLICES = """
x[i:j]
x[i:j:2], x[i::-1], x[i:j:-2], x[:i:3]
x[i:j][k:][::-1]
x[i:j][k]
x[i : j : k % 3 + 1]
a[i, j:], a[:k, j]
a[i:, None, :j].T
a[1:, ::-2][i:j, k]
a.T[i][j:k]
a.reshape(3, 10)[i:, j:k]
a[..., i:j].shape, a[i:, :j].size, len(x[:i])
np.flip(a[i:, :j]), np.flip(a[i:, :j], 1)
x[i : i + 3] * 2
x[i + 3 : i] * 2, x[j : j + 2 : -1] + 1
x[i:].reshape(-1, 1) + y[:2], x[:j].reshape(1, j), x[k % 4 : k % 4 + 4].reshape(2, 2)
x[i - 2 : i].sum(), x[i : i - 4 : -2] + 1
np.sort(a[i % 4 : i % 4 + 2, j % 4 : j % 4 + 3])
a[i : i + 2, 1:4, None].max(axis=0), a[k, j : j + 4 : 2] - 1
"""

ELEMENTWISE = """
x[:i] * y[:j]
x[i:] + y[:3]
a[i:, :j] * x[:j] - y[k]
np.exp(x[i:]) > np.maximum(x[i:], 1)
np.where(p[i:] > 1, x[i:], -1), np.clip(x[:j], -0.5, None), abs(-p[:k])
p[i:].astype(np.float32) * 2.5, p[i:].astype(np.int8) + 1, p[i:] / 2, p[i:] ** 2
(x[i:] * 2)[j], (a[i:] + 1)[:, 0], (a[i:] + 1)[j]
np.outer(x[:i], y[j:]), np.subtract.outer(x[:i], y[:2])
np.arange(i), np.arange(i, j), np.arange(i, j, -2) * 0.5
np.zeros(i), np.ones((j, 2), int), np.full(k, x[0])
np.zeros_like(x[i:]), np.full_like(p[:j], 2.5)
np.concatenate((x[:i], y[:2], p[j:])), np.diff(x[k:])
np.concatenate([a[:i], b[j:]]), a[:i, :j].flatten()
"""

REDUCTIONS = """
x[i:j].sum(), p[i:j].prod(), (p[i:j] > 0).sum(), x[i:j].astype(np.float32).sum()
a[i:, :j].sum(axis=0), a[i:, :j].sum(axis=1, keepdims=True), a[i:].sum(0), a[:, :j].T.sum(1)
x[i:j].mean(), p[i:].var(), a[i:].std(axis=0, ddof=1), a[:i, j:].mean(axis=-1)
x[i:j].max(), p[i:j].min(), np.ptp(p[i:j])
a[i:, :j].max(axis=0)
x[i:j].argmax(), p[i:j].argmin()
a[i:, j:].argmax(), a[i:, j:].argmin(axis=1)
np.argmax(np.log(x[i:])), np.min(np.log(x[i:]))
(p[i:j] > 0).any(), p[i:j].all(), np.count_nonzero(p[i:j]), (a[i:] > 0).any(axis=0)
np.linalg.norm(x[i:]), np.linalg.norm(a[:j], axis=1), np.linalg.norm(p[:k], 1)
x[i:].cumsum(), np.cumsum(a[i:, :j], axis=0), p[:k].cumprod()
x[:i] @ y[:j]
a[:i, :j] @ x[:j], x[:5][:i] @ a[:i], np.dot(a[:, :k], b[:k, j:])
a[i:] @ b, np.vdot(x[:j] * 1j, y[:7][:j]), (p[:k] > 0) @ (p[:k] > 1)
"""

WRITES = """
x[i:j] = 5; x
x[i:j] = y[:k]; x
x[i:] = x[: len(x[i:])]; x
x[:i] = x[:i][::-1]; x
x[i:j] += x[k]; x
x[1:i] += x[: i - 1]; x
x[i:0:-1] = -x[i - 1 :: -1]; x
a[k, :i] = a[j, 1 : i + 1] - a[j, :i]; a
x[:i] = 2 * x[1 : i + 1] + x[:i]; x
a[i, k:] -= 2 * a[j, k:]; a
b[i:, i:] = b[i:, i:].T; b
b[k + 1 :, k + 1 :] -= np.outer(b[k + 1 :, k], b[k, k + 1 :]); b
b[i, :k] = -b[:k, j]; b
a.T[1:][i:, ::2] = y[:3]; a
a.reshape(-1)[i:j] = 0; a
p[i:j] = x[i:j] * 3; p
x[:3] = y[i:j]; x
x[i : i + 2] = x[j : j + 2]; x
t = a[0]; t += y[i:j]; a
v = x[i:j]; x[:] = y[:7]; v
v = x[i:j]; v *= 2; v[::2] = 0; x
v = x[i:j] + 1; x[:] = 0; v
v = x[i:j].copy(); w = v[k:]; w += 1; v, x
v = a[i : i + 2, j : j + 2]; v += v.T; a
np.multiply(x[:i], 2, out=y[:7][:i]); y
v = np.empty(i); v[:] = 1; v[:j].fill(2); v
"""

GATHERS = """
x[p[i:j]]
x[i:][p[j:k]]
a[p[i:], p[i:]], a[:, p[:j]], a[p[:k]]
a[i:, p[:2]], a[j, p[k:]]
a[p[:i, None], p[None, :j]]
x[p[i:j]] = y[:7][i:j]; x
x[p[i:j]] += 1; x
p[p[i:j]] = 0; p
t = x[9 * p[i:j]]; 0
np.add.at(x, p[i:j], y[:7][i:j]); np.maximum.at(a[k:], (0, p[:2]), 0.5); x, a
a[i:, p[:j]] = 7; a
"""

MASKS = """
x[x > i / 4]
m = x > i / 4; x[m].sum(), x[m].mean(), x[m].std(), len(x[m]), p[m].prod(), (p[m] > 0).any()
x[x > i / 4].min(), x[x > i / 4].argmax()
a[a > i / 4], a[a[:, 0] > j / 4], a[:, a[0] > k / 4]
t = a[a[:, 0] > i / 4]; t.mean(axis=0), t.sum(axis=1), t / t[:, :1], t[:, 1].var()
t = a[a > i / 4]; t - t.mean(), t.sum(keepdims=True), t[::-1], t.cumsum()
x[x > i / 4][j]
np.sort(a[a > i / 4]), np.sort(p[p > j]), np.median(x[x > k / 9]), np.median(p[p < i])
t = np.log(x)[p > i]; np.sort(t), np.median(t)
np.append(x[x > i / 4], 2), np.append(p[:2], a[j:]), np.hstack((x[k:], y[y > 0]))
x[x > i / 4] + y[y > j / 4]
m = x > i / 4; y[:7][m] = np.exp(x[m]) + p[m]; y
x[x > i / 4] *= 2; a[a[:, 0] > 0] = y[:6]; p[p > j] = k; x, a, p
x[x > i / 4] = y[:j]; x
x[x > i / 4] = y[:2]; x
t = x[x > i / 4]; t[j:] = 0; t += 1; t, t.sum(), x
t = x[x > i / 4]; x[:] = 0; t
m = p >= 0; 2 ** p[m]
np.nonzero(a > i / 4), np.flatnonzero(a > j / 4), np.where(p), np.argwhere(a > k / 4)
r, c = np.nonzero(a > i / 4); a[r, c] = b[c, r]; a, a[r, c]
w = np.where(x > i / 4)[0]; x[w] += y[w + 1]; x, w[-1]
t = x[i:]; t[t > 0], np.nonzero(a[:j, k:] > 0)
t = x[i:]; t[t > 0] = 0; t[t < -0.5] *= 2; x
x[:i][y[:j] > 0]
t = a[i:]; t[y[:j] > 0] = 0; t[t > 1] = 1; a
t = x[x > i / 4]; t[t < 1], t @ t
"""

PROGRAMS = [
    line
    for group in (SLICES, ELEMENTWISE, REDUCTIONS, WRITES, GATHERS, MASKS)
    for line in group.strip().splitlines()
]
