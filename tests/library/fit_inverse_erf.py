"""Prints the coefficients in lazyarr/ops/special/normal.py. Run it as a script."""

import mpmath as mp
from scipy.special import ndtri_exp

mp.mp.dps = 90


def inverse_erfc(log_tail):
    y = mp.mpf(-ndtri_exp(float(log_tail - mp.log(2))) / 2**0.5)
    for _ in range(3):  # Newton's method
        y += (mp.log(mp.erfc(y)) - log_tail) * mp.erfc(y) * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
    return y


def centre(w):
    x = mp.sqrt(-mp.expm1(-w))
    return inverse_erfc(-w - mp.log1p(x)) / x


def fit(target, end, degrees, crowding):
    """Fit P / Q on [0, end] by least squares, each round weighted by the last one's Q."""
    top, bottom = degrees
    nodes = [end * ((1 - mp.cospi((i + 0.5) / mp.mpf(70))) / 2) ** crowding for i in range(70)]
    values, q = [target(t) for t in nodes], [1]
    for _ in range(4):
        weights = [1 / mp.mpf(mp.polyval(q[::-1], t)) for t in nodes]
        rows = mp.matrix(
            [
                [w * t**k / v for k in range(top + 1)] + [-w * t**k for k in range(1, bottom + 1)]
                for t, v, w in zip(nodes, values, weights)
            ]
        )
        solution = list(mp.lu_solve(rows.T * rows, rows.T * mp.matrix(weights)))
        p, q = solution[: top + 1], [1, *solution[top + 1 :]]
    return tuple(map(float, p)), tuple(map(float, q))


if __name__ == "__main__":
    print("_CENTRE =", fit(centre, 3.85, (7, 7), 1))
    print("_TAIL =", fit(lambda t: inverse_erfc(-((t + 2) ** 2)), 25.3, (10, 9), 1.5))
