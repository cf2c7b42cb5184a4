"""Twenty Bayesian models of the kinds that posteriordb collects, in NumPy and SciPy.

Each is a log density of an unconstrained vector `q` and then its data, which are simulated.
`POSTERIORS` gives the length of `q` and makes the data.
"""

import numpy as np
from scipy import special, stats
from scipy.integrate import solve_ivp


def eight_schools(q, effects, errors):
    """Partial pooling of eight experiments, non-centred."""
    mean, spread, z = q[0], np.exp(q[1]), q[2:]
    prior = stats.norm.logpdf(mean, 0, 5) + stats.halfcauchy.logpdf(spread, scale=5) + q[1]
    fit = stats.norm.logpdf(effects, mean + spread * z, errors).sum()
    return prior + stats.norm.logpdf(z).sum() + fit


def child_scores(q, school, iq, score):
    """A regression with an interaction."""
    noise = np.exp(q[4])
    mean = q[0] + q[1] * school + q[2] * iq + q[3] * school * iq
    return (
        stats.halfcauchy(scale=2.5).logpdf(noise)
        + q[4]
        + stats.norm(mean, noise).logpdf(score).sum()
    )


def earnings(q, height, male, income):
    """A log-normal regression."""
    median = np.exp(q[0] + q[1] * height + q[2] * male)
    return stats.lognorm.logpdf(income, np.exp(q[3]), scale=median).sum() + q[3]


def diamonds(q, x, price):
    """A regression on many predictors, with heavy-tailed priors."""
    slopes, level, noise = q[:-2], q[-2], np.exp(q[-1])
    prior = stats.norm.logpdf(slopes).sum() + stats.t.logpdf(level, 3, 8, 10)
    prior += stats.t.logpdf(noise, 3, 0, 10) + q[-1]
    return prior + stats.norm.logpdf(price, level + x @ slopes, noise).sum()


def radon(q, county, floor, level):
    """An intercept for each county."""
    spread, noise = np.exp(q[2:4])
    intercepts = q[4:]
    prior = stats.norm.logpdf(q[:2], 0, 10).sum() + stats.halfnorm.logpdf([spread, noise]).sum()
    prior += stats.norm.logpdf(intercepts, q[0], spread).sum() + q[2] + q[3]
    return prior + stats.norm.logpdf(level, intercepts[county] + q[1] * floor, noise).sum()


def wells(q, x, switched):
    """A logistic regression."""
    return stats.bernoulli.logpmf(switched, special.expit(q[0] + x @ q[1:])).sum()


def rats(q, rat, age, weight):
    """A line of growth for each animal."""
    scales, starts, slopes = np.exp(q[2:5]), q[5:35], q[35:]
    total = stats.norm.logpdf(q[:2], 0, 100).sum() + q[2:5].sum()
    total += stats.norm.logpdf(starts, q[0], scales[0]).sum()
    total += stats.norm.logpdf(slopes, q[1], scales[1]).sum()
    return total + stats.norm.logpdf(weight, starts[rat] + slopes[rat] * age, scales[2]).sum()


def seeds(q, x, sown, sprouted):
    """Binomial counts, with a random effect for each plate."""
    precision, effects = np.exp(q[4]), q[5:]
    prior = (
        stats.norm.logpdf(q[:4], 0, 10).sum() + stats.gamma.logpdf(precision, 2, scale=10) + q[4]
    )
    prior += stats.norm.logpdf(effects, 0, precision**-0.5).sum()
    return prior + stats.binom.logpmf(sprouted, sown, special.expit(x @ q[:4] + effects)).sum()


def falcons(q, year, counts):
    """Poisson counts around a cubic trend, with an effect for each year."""
    spread, effects = np.exp(q[4]), q[5:]
    trend = q[0] + q[1] * year + q[2] * year**2 + q[3] * year**3
    prior = stats.uniform.logpdf(spread, 0, 5) + q[4] + stats.norm.logpdf(effects, 0, spread).sum()
    return prior + stats.poisson.logpmf(counts, np.exp(trend + effects)).sum()


def dugongs(q, age, length):
    """A growth curve that levels off."""
    rate, precision = special.expit(q[2]), np.exp(q[3])
    prior = stats.beta.logpdf(rate, 2, 2) + np.log(rate * (1 - rate))
    prior += stats.gamma.logpdf(precision, 2, scale=10) + q[3]
    return prior + stats.norm.logpdf(length, q[0] - q[1] * rate**age, precision**-0.5).sum()


def item_response(q, correct):
    """Each question has a difficulty and a sharpness, and each pupil an ability."""
    items = len(correct)
    sharpness, difficulty, ability = np.exp(q[:items]), q[items : 2 * items], q[2 * items :]
    prior = stats.lognorm.logpdf(sharpness, 0.5).sum() + q[:items].sum()
    prior += stats.norm.logpdf(difficulty, 0, 2).sum() + stats.norm.logpdf(ability).sum()
    chance = special.expit(sharpness[:, None] * (ability - difficulty[:, None]))
    return prior + stats.bernoulli.logpmf(correct, chance).sum()


def dogs(q, shocked):
    """The chance of a shock falls with the earlier trials of each outcome."""
    shocks = np.cumsum(shocked, axis=1) - shocked
    escapes = np.arange(shocked.shape[1]) - shocks
    chance = special.expit(q[0] + q[1] * escapes + q[2] * shocks)
    return stats.norm.logpdf(q, 0, 100).sum() + stats.bernoulli.logpmf(shocked, chance).sum()


def survival(q, x, time, died):
    """Weibull lifetimes, of which some are censored."""
    life = stats.weibull_min(np.exp(q[0]), scale=np.exp(x @ q[1:]))
    fit = np.where(died, life.logpdf(time), life.logsf(time)).sum()
    return stats.norm.logpdf(q, 0, 3).sum() + fit


def mixture(q, y):
    """Two normal components, in order."""
    means, scales, share = (q[0], q[0] + np.exp(q[1])), np.exp(q[2:4]), special.expit(q[4])
    prior = stats.norm.logpdf(means, 0, 2).sum() + stats.halfnorm.logpdf(scales, scale=2).sum()
    prior += stats.beta.logpdf(share, 5, 5) + np.log(share * (1 - share)) + q[1:4].sum()
    first = np.log(share) + stats.norm.logpdf(y, means[0], scales[0])
    second = np.log1p(-share) + stats.norm.logpdf(y, means[1], scales[1])
    return prior + np.logaddexp(first, second).sum()


def autoregression(q, y):
    """Each value depends on the five before it."""
    weights, noise = q[1:6], np.exp(q[6])
    total = stats.norm.logpdf(q[:6], 0, 10).sum() + stats.halfcauchy.logpdf(noise, 0, 2.5) + q[6]
    means = q[0] + sum(weights[k] * y[4 - k : len(y) - 1 - k] for k in range(5))
    return total + stats.norm.logpdf(y[5:], means, noise).sum()


def arma(q, y):
    """One lag of the values, and one of the errors."""
    level, phi, theta, noise = q[0], q[1], q[2], np.exp(q[3])
    errors = np.empty(len(y))
    errors[0] = y[0] - level - phi * level
    for t in range(1, len(y)):
        errors[t] = y[t] - level - phi * y[t - 1] - theta * errors[t - 1]
    prior = stats.norm.logpdf(q[:3], 0, 2).sum() + stats.halfcauchy.logpdf(noise, 0, 2.5) + q[3]
    return prior + stats.norm.logpdf(errors, 0, noise).sum()


def garch(q, y):
    """Volatility that follows the last shock."""
    floor, reaction = np.exp(q[1]), special.expit(q[2])
    memory = (1 - reaction) * special.expit(q[3])
    variance = np.ones(len(y))
    for t in range(1, len(y)):
        variance[t] = floor + reaction * (y[t - 1] - q[0]) ** 2 + memory * variance[t - 1]
    return stats.norm.logpdf(y, q[0], np.sqrt(variance)).sum() + stats.logistic.logpdf(q[1:]).sum()


def hidden_markov(q, y):
    """Two hidden states, summed out by the forward algorithm."""
    stay, means = special.expit(q[:2]), np.array([q[2], q[2] + np.exp(q[3])])
    moves = np.log(np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]]))
    forward = stats.norm.logpdf(y[0], means)
    for t in range(1, len(y)):
        forward = special.logsumexp(forward[:, None] + moves, axis=0) + stats.norm.logpdf(
            y[t], means
        )
    return special.logsumexp(forward) + stats.norm.logpdf(means, [0, 3]).sum() + q[3]


def gaussian_process(q, x, y):
    """A squared-exponential kernel, with its length, height and noise unknown."""
    length, height, noise = np.exp(q)
    cov = height**2 * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * np.eye(len(x))
    prior = stats.invgamma.logpdf(length, 5, scale=5) + stats.halfnorm.logpdf(height, scale=2)
    prior += stats.halfnorm.logpdf(noise) + q.sum()
    return prior + stats.multivariate_normal.logpdf(y, np.zeros(len(x)), cov)


def lynx_and_hares(q, years, pelts, tolerance=1e-6):
    """Counts of predators and prey, around the solution of Lotka and Volterra's equations."""
    birth, hunting, death, feeding = np.exp(q[:4])

    def rates(t, y):
        hares, lynx = y
        return [(birth - hunting * lynx) * hares, (feeding * hares - death) * lynx]

    found = solve_ivp(
        rates, (0, years[-1]), np.exp(q[4:6]), t_eval=years, rtol=tolerance, atol=tolerance
    )
    fit = stats.lognorm.logpdf(pelts, np.exp(q[6:, None]), scale=found.y).sum()
    return stats.norm.logpdf(q).sum() + fit


def _flags(rng, *shape):
    return rng.integers(2, size=shape)


POSTERIORS = {
    eight_schools: (10, lambda r: (r.normal(8, 10, 8), r.uniform(9, 18, 8))),
    child_scores: (5, lambda r: (_flags(r, 434), *r.normal(size=(2, 434)))),
    earnings: (4, lambda r: (r.normal(size=1192), _flags(r, 1192), r.lognormal(size=1192))),
    diamonds: (26, lambda r: (r.normal(size=(5000, 24)), r.normal(size=5000))),
    radon: (89, lambda r: (r.integers(85, size=919), _flags(r, 919), r.normal(size=919))),
    wells: (5, lambda r: (r.normal(size=(3020, 4)), _flags(r, 3020))),
    rats: (65, lambda r: (np.arange(150) // 5, np.arange(150) % 5 - 2.0, r.normal(size=150))),
    seeds: (
        26,
        lambda r: (r.normal(size=(21, 4)), r.integers(30, 80, 21), r.integers(30, size=21)),
    ),
    falcons: (45, lambda r: (np.linspace(-1.7, 1.7, 40), r.poisson(3, 40))),
    dugongs: (4, lambda r: (r.uniform(1, 30, 27), r.normal(2.3, 0.3, 27))),
    item_response: (140, lambda r: (_flags(r, 20, 100),)),
    dogs: (3, lambda r: (_flags(r, 30, 25),)),
    survival: (5, lambda r: (r.normal(size=(500, 4)), r.weibull(1.5, 500), r.random(500) < 0.7)),
    mixture: (5, lambda r: (r.normal(size=1000) + 3 * _flags(r, 1000),)),
    autoregression: (7, lambda r: (r.normal(size=200),)),
    arma: (4, lambda r: (r.normal(size=200),)),
    garch: (4, lambda r: (r.normal(size=200),)),
    hidden_markov: (4, lambda r: (r.normal(size=100) + 3 * _flags(r, 100),)),
    gaussian_process: (3, lambda r: (np.linspace(-5, 5, 11), r.normal(size=11))),
    lynx_and_hares: (8, lambda r: (np.arange(1.0, 21), r.lognormal(0, 0.3, (2, 20)))),
}


def arguments(model):
    """Return a point and the data."""
    (size, data), rng = POSTERIORS[model], np.random.default_rng(0)
    return rng.normal(0, 0.3, size), *data(rng)
