"""Fits the vector functions' polynomials: `python -m tests.cpu.fit_coefficients`.

It prints lazyarr/cpu/math/coefficients.py, for `ruff format` to lay out.
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 80
HEADER = '''"""Polynomials P for float32 and float64, with the constant term first.

Written by tests/cpu/fit_coefficients.py. Each is a minimax fit, found in mpmath by Lawson's
reweighted least squares on Chebyshev nodes. Coefficients are rounded one at a time, and the rest
fitted again after each.
"""
'''


def fit(target, weight, low, high, terms, dtype):
    """Minimise the largest |P(x) - target(x)| * weight(x) on [low, high]."""
    count = 6 * terms + 20
    nodes = [
        low + (high - low) * (1 + mp.cospi((i + 0.5) / mp.mpf(count))) / 2 for i in range(count)
    ]
    columns = [[weight(x) * x**k for x in nodes] for k in range(terms)]
    goal = [weight(x) * target(x) for x in nodes]
    emphasis = [mp.mpf(1)] * count
    for _ in range(12):
        weighted = [[e * c for e, c in zip(emphasis, column)] for column in columns]
        gram = mp.matrix([[mp.fdot(row, column) for column in columns] for row in weighted])
        right = mp.matrix([mp.fdot(row, goal) for row in weighted])
        solution = mp.lu_solve(gram, right)
        errors = [abs(mp.fdot(row, solution) - g) for row, g in zip(zip(*columns), goal)]
        emphasis = [e * error / max(errors) for e, error in zip(emphasis, errors)]
    rounded = []
    for k in range(terms):
        rounded.append(dtype(mp.lu_solve(gram[k:, k:], right[k:, 0])[0]))
        right -= gram[:, k] * mp.mpf(float(rounded[-1]))
    return rounded


def of_root(f):
    return lambda z: f(mp.sqrt(z))


def per_ulp(y):
    return 1 if y >= 1 else 2


def recipes(single):
    """Yield name, meaning, target, weight, interval, and the terms for float32 and float64."""
    half, quarter = mp.log(2) / 2 * 1.001, mp.log(2) / 4 * 1.001
    low, high = mp.sqrt(0.5) - 1, mp.sqrt(2) - 1
    ratio = (high / (2 + high)) ** 2
    atanh_tail = of_root(lambda s: (2 * mp.atanh(s) - 2 * s) / s**3)
    yield (
        "EXP",
        "exp(r) = 1 + r P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) * per_ulp(1 + r),
        (-half, half),
        (5, 10),
    )
    yield (
        "EXP2",
        "2**r = 1 + r P(r)",
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) * per_ulp(1 + r),
        (-0.5, 0.5),
        (5, 10),
    )
    yield (
        "EXPM1",
        "expm1(r) = r + r**2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        abs,
        (-half, half),
        (5, 10),
    )
    yield (
        "SINH",
        "sinh(r) = r + r**3 P(r**2)",
        of_root(lambda r: (mp.sinh(r) - r) / r**3),
        abs,
        (0, half**2),
        (3, 5),
    )
    yield (
        "COSH",
        "cosh(r) = 1 + r**2 P(r**2)",
        of_root(lambda r: (mp.cosh(r) - 1) / r**2),
        abs,
        (0, half**2),
        (3, 5),
    )
    yield (
        "COTH",
        "r coth(r) = 1 + r**2 P(r**2)",
        of_root(lambda r: (r * mp.coth(r) - 1) / r**2),
        abs,
        (0, quarter**2),
        (2, 5),
    )
    yield (
        "LOG",
        "log1p(f) = f + f**2 P(f)",
        lambda f: (mp.log1p(f) - f) / f**2,
        abs,
        (low, high),
        (8, 0),
    )
    yield "ATANH", "2 atanh(s) = 2 s + s**3 P(s**2)", atanh_tail, abs, (0, ratio), (0, 7)
    yield (
        "POW_ATANH",
        "2 atanh(s) = 2 s + 2/3 s**3 + s**5 P(s**2)",
        lambda z: (atanh_tail(z) - mp.mpf(2) / 3) / z,
        lambda z: z * z,
        (0, ratio),
        (0, 7),
    )
    yield (
        "SINGLE_POW_LOG2",
        "log2((1 + s) / (1 - s)) = s P(s**2), for float32's pow",
        of_root(lambda s: 2 * mp.atanh(s) / s / mp.log(2)),
        lambda z: 1,
        (0, ratio),
        (0, 5),
    )
    yield (
        "SINGLE_POW_EXP2",
        "2**r = 1 + r P(r), for float32's pow",
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) / 2**r,
        (-0.5, 0.5),
        (0, 6),
    )
    yield (
        "SIN",
        "sin(r) = r + r**3 P(r**2)",
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)),
        (0, (mp.pi / 2 + 0.015) ** 2),
        (4, 8),
    )
    yield (
        "COT",
        "r cot(r) = 1 + r**2 P(r**2)",
        of_root(lambda r: (r * mp.cot(r) - 1) / r**2),
        abs,
        (0, (mp.pi / 4 + 0.01) ** 2),
        (4, 9),
    )
    yield (
        "ATAN",
        "atan(t) = t + t**3 P(t**2)",
        of_root(lambda t: (mp.atan(t) - t) / t**3),
        of_root(lambda t: t**3 / mp.atan(t)),
        (0, 1),
        (8, 19),
    )
    yield (
        "ASIN",
        "asin(s) = s + s**3 P(s**2)",
        of_root(lambda s: (mp.asin(s) - s) / s**3),
        abs,
        (0, 0.25),
        (5, 12),
    )
    yield (
        "ERF",
        "-log(erfc(a)) = a + a P(a)",
        lambda a: -mp.log(mp.erfc(a)) / a - 1,
        lambda a: a * mp.erfc(a) / mp.erf(a),
        (0, 4 if single else 6),
        (9, 22),
    )
    pivot, last = (2, 10.1) if single else (4, 27.3)

    def erfc_excess(t):
        a = pivot * (0.5 + t) / (0.5 - t)
        return (mp.erfc(a) * mp.exp(a * a) * (1 + 1.75 * a) - 1) / (t + 0.5)

    yield (
        "ERFC",
        "erfc(a) exp(a**2) (1 + 1.75 a) = 1 + w P(w - 1/2), for w = a / (a + 2) or a / (a + 4)",
        erfc_excess,
        lambda t: t + 0.5,
        (-0.5, last / (last + pivot) - 0.5),
        (9, 21),
    )

    def gammaln_excess(t):
        x = 2 * (1 + t) / (1 - t)
        return mp.loggamma(x) * (x + 2) / ((x - 1) * (x - 2)) - 2

    def stirling_tail(u):
        return (mp.loggamma(1 / u) + (1 / u - 0.5) * mp.log(u) + 1 / u - mp.log(2 * mp.pi) / 2) / u

    yield (
        "GAMMALN",
        "gammaln(x) = (x - 1) (x - 2) (2 + P(t)) / (x + 2), for t = (x - 2) / (x + 2)",
        gammaln_excess,
        lambda t: 1,
        (-0.6, 0.6),
        (14, 32),
    )
    yield (
        "STIRLING",
        "gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x**2) / x",
        of_root(stirling_tail),
        mp.sqrt,
        (0, 1 / 64),
        (2, 5),
    )


if __name__ == "__main__":
    print(HEADER)
    for pair in zip(recipes(single=True), recipes(single=False)):
        texts = []
        for width, dtype in enumerate([np.float32, np.float64]):
            name, meaning, target, weight, interval, terms = pair[width]
            if terms[width]:
                numbers = fit(target, weight, *map(mp.mpf, interval), terms[width], dtype)
                texts.append(f"({', '.join(map(str, numbers))})")
        print(
            f"# {meaning}\n{name} = {texts[0] if len(texts) == 1 else '(' + ', '.join(texts) + ')'}"
        )
