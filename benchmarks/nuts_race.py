"""Race examples/nuts.py against NumPyro, in effective samples a second of the whole process."""

import argparse
import json
import sys
import time

import numpy as np

_CHAINS, _WARM_UP = 4, 1000


def on_lazyarr(draws):
    from examples.nuts import sample

    return sample(draws)


def on_numpyro(draws):
    import numpyro

    numpyro.set_host_device_count(_CHAINS)
    numpyro.enable_x64()
    import jax
    from numpyro.infer import MCMC, NUTS

    from examples import nuts

    data = nuts.simulate(np.random.default_rng(0))
    starts = np.random.default_rng(1).uniform(-2, 2, (_CHAINS, 4 + nuts.GROUPS))
    nuts.np = jax.numpy  # so that both sample the very same function
    kernel = NUTS(potential_fn=lambda q: nuts.energy(q, *data))
    run = MCMC(
        kernel, num_warmup=_WARM_UP, num_samples=draws, num_chains=_CHAINS, progress_bar=False
    )
    run.run(jax.random.key(0), init_params=starts)
    return run.get_samples(group_by_chain=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--entry", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.entry:
        chains = {"lazyarr": on_lazyarr, "numpyro": on_numpyro}[options.entry](options.draws)
        json.dump({"chains": np.asarray(chains[..., :4]).tolist()}, sys.stdout)
        return
    from numpyro.diagnostics import effective_sample_size

    from benchmarks.race import figures_of

    print("| Sampler | Process, s | Least effective sample size | A second |\n|---|---|---|---|")
    for peer in ("lazyarr", "numpyro"):
        start = time.perf_counter()
        chains = figures_of(__spec__.name, "--draws", options.draws, "--entry", peer)["chains"]
        taken, size = time.perf_counter() - start, effective_sample_size(np.array(chains)).min()
        print(f"| {peer} | {taken:.2g} | {size:.0f} | {size / taken:.0f} |")


if __name__ == "__main__":
    main()
