"""The models of `posteriors.py` as a user of JAX would write them, with diffrax for the ODE."""

import diffrax
import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid, logsumexp, sigmoid
from jax.scipy import stats
from jax.scipy.special import gammaln

jax.config.update("jax_enable_x64", True)


def normal(x, mean=0.0, scale=1.0):
    return stats.norm.logpdf(x, mean, scale).sum()


def half_normal(x, scale=1.0):
    return (jnp.log(2) + stats.norm.logpdf(x, 0, scale)).sum()


def half_cauchy(x, scale):
    return jnp.log(2) + stats.cauchy.logpdf(x, 0, scale)


def log_normal(x, mean, scale):
    return normal(jnp.log(x), mean, scale) - jnp.log(x).sum()


def bernoulli_logit(y, logits):
    return (y * logits - jnp.logaddexp(0, logits)).sum()


def eight_schools(q, effects, errors):
    spread = jnp.exp(q[1])
    prior = normal(q[0], 0, 5) + half_cauchy(spread, 5) + q[1] + normal(q[2:])
    return prior + normal(effects, q[0] + spread * q[2:], errors)


def child_scores(q, school, iq, score):
    noise, mean = jnp.exp(q[4]), q[0] + q[1] * school + q[2] * iq + q[3] * school * iq
    return half_cauchy(noise, 2.5) + q[4] + normal(score, mean, noise)


def earnings(q, height, male, income):
    return log_normal(income, q[0] + q[1] * height + q[2] * male, jnp.exp(q[3])) + q[3]


def diamonds(q, x, price):
    noise = jnp.exp(q[-1])
    prior = normal(q[:-2]) + stats.t.logpdf(q[-2], 3, 8, 10) + stats.t.logpdf(noise, 3, 0, 10)
    return prior + q[-1] + normal(price, q[-2] + x @ q[:-2], noise)


def radon(q, county, floor, level):
    scales = jnp.exp(q[2:4])
    prior = normal(q[:2], 0, 10) + half_normal(scales) + normal(q[4:], q[0], scales[0])
    return prior + q[2] + q[3] + normal(level, q[4:][county] + q[1] * floor, scales[1])


def wells(q, x, switched):
    return bernoulli_logit(switched, q[0] + x @ q[1:])


def rats(q, rat, age, weight):
    scales, starts, slopes = jnp.exp(q[2:5]), q[5:35], q[35:]
    prior = (
        normal(q[:2], 0, 100) + normal(starts, q[0], scales[0]) + normal(slopes, q[1], scales[1])
    )
    return prior + q[2:5].sum() + normal(weight, starts[rat] + slopes[rat] * age, scales[2])


def seeds(q, x, sown, sprouted):
    prior = normal(q[:4], 0, 10) + stats.gamma.logpdf(jnp.exp(q[4]), 2, scale=10) + q[4]
    logits, failed = x @ q[:4] + q[5:], sown - sprouted
    ways = gammaln(sown + 1.0) - gammaln(sprouted + 1.0) - gammaln(failed + 1.0)
    fit = (ways + sprouted * logits - sown * jnp.logaddexp(0, logits)).sum()
    return prior + normal(q[5:], 0, jnp.exp(-q[4] / 2)) + fit


def falcons(q, year, counts):
    spread = jnp.exp(q[4])
    logs = q[0] + q[1] * year + q[2] * year**2 + q[3] * year**3 + q[5:]
    prior = stats.uniform.logpdf(spread, 0, 5) + q[4] + normal(q[5:], 0, spread)
    return prior + (counts * logs - jnp.exp(logs) - gammaln(counts + 1.0)).sum()


def dugongs(q, age, length):
    rate = sigmoid(q[2])
    prior = stats.beta.logpdf(rate, 2, 2) + jnp.log(rate * (1 - rate))
    prior += stats.gamma.logpdf(jnp.exp(q[3]), 2, scale=10) + q[3]
    return prior + normal(length, q[0] - q[1] * rate**age, jnp.exp(-q[3] / 2))


def item_response(q, correct):
    logs, difficulty, ability = jnp.split(q, [len(correct), 2 * len(correct)])
    prior = normal(logs, 0, 0.5) + normal(difficulty, 0, 2) + normal(ability)
    return prior + bernoulli_logit(
        correct, jnp.exp(logs)[:, None] * (ability - difficulty[:, None])
    )


def dogs(q, shocked):
    shocks = jnp.cumsum(shocked, axis=1) - shocked
    escapes = jnp.arange(shocked.shape[1]) - shocks
    return normal(q, 0, 100) + bernoulli_logit(shocked, q[0] + q[1] * escapes + q[2] * shocks)


def survival(q, x, time, died):
    logs = jnp.exp(q[0]) * (jnp.log(time) - x @ q[1:])
    return normal(q, 0, 3) + (died * (q[0] + logs - jnp.log(time)) - jnp.exp(logs)).sum()


def mixture(q, y):
    means, scales = jnp.array([q[0], q[0] + jnp.exp(q[1])]), jnp.exp(q[2:4])
    shares = log_sigmoid(q[4]), log_sigmoid(-q[4])
    prior = normal(means, 0, 2) + half_normal(scales, 2) + stats.beta.logpdf(sigmoid(q[4]), 5, 5)
    parts = [shares[k] + stats.norm.logpdf(y, means[k], scales[k]) for k in range(2)]
    return prior + sum(shares) + q[1:4].sum() + jnp.logaddexp(*parts).sum()


def autoregression(q, y):
    noise = jnp.exp(q[6])
    means = q[0] + sum(q[1 + k] * y[4 - k : len(y) - 1 - k] for k in range(5))
    return normal(q[:6], 0, 10) + half_cauchy(noise, 2.5) + q[6] + normal(y[5:], means, noise)


def _recurrence(factor, first, inputs):
    _, rest = jax.lax.scan(lambda last, x: (x + factor * last,) * 2, first, inputs)
    return jnp.append(first, rest)


def arma(q, y):
    errors = _recurrence(-q[2], y[0] - q[0] - q[1] * q[0], y[1:] - q[0] - q[1] * y[:-1])
    noise = jnp.exp(q[3])
    return normal(q[:3], 0, 2) + half_cauchy(noise, 2.5) + q[3] + normal(errors, 0, noise)


def garch(q, y):
    reaction = sigmoid(q[2])
    shocks = jnp.exp(q[1]) + reaction * (y[:-1] - q[0]) ** 2
    variance = _recurrence((1 - reaction) * sigmoid(q[3]), 1.0, shocks)
    return normal(y, q[0], jnp.sqrt(variance)) + stats.logistic.logpdf(q[1:]).sum()


def hidden_markov(q, y):
    means = jnp.array([q[2], q[2] + jnp.exp(q[3])])
    moves = log_sigmoid(jnp.array([[q[0], -q[0]], [-q[1], q[1]]]))
    emitted = stats.norm.logpdf(y[:, None], means)

    def step(forward, row):
        return logsumexp(forward[:, None] + moves, axis=0) + row, None

    forward, _ = jax.lax.scan(step, emitted[0], emitted[1:])
    return logsumexp(forward) + normal(means, jnp.array([0, 3])) + q[3]


def gaussian_process(q, x, y):
    length, height, noise = jnp.exp(q)
    cov = height**2 * jnp.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * jnp.eye(len(x))
    prior = stats.gamma.logpdf(1 / length, 5, scale=0.2) - 2 * q[0] + half_normal(height, 2)
    fit = stats.multivariate_normal.logpdf(y, jnp.zeros(len(x)), cov)
    return prior + half_normal(noise) + q.sum() + fit


def lynx_and_hares(q, years, pelts, tolerance=1e-6):
    def rates(t, y, p):
        return jnp.array([(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]])

    found = diffrax.diffeqsolve(
        diffrax.ODETerm(rates),
        diffrax.Tsit5(),
        0.0,
        years[-1],
        None,
        jnp.exp(q[4:6]),
        jnp.exp(q[:4]),
        saveat=diffrax.SaveAt(ts=years),
        stepsize_controller=diffrax.PIDController(tolerance, tolerance),
    )
    return normal(q) + log_normal(pelts, jnp.log(found.ys.T), jnp.exp(q[6:, None]))
