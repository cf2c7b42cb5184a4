"""SciPy and scikit-learn, unchanged, on lazyarr arrays."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads this once, when it is imported

import sklearn
from scipy import special, stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

import lazyarr as xp


@xp.jit
def log_probabilities(scores):
    """These functions of SciPy's are compiled with the rest."""
    standardised = stats.zscore(scores, axis=1)
    return standardised - special.logsumexp(standardised, axis=1, keepdims=True)


def main():
    # Twenty features that are noisy mixtures of three factors, on which the target depends.
    factors_key, mixing_key, noise_key = xp.random.key(0).split(3)
    factors = factors_key.normal((2000, 3))
    features = factors @ mixing_key.normal((3, 20)) + 0.1 * noise_key.normal((2000, 20))
    target = factors @ xp.asarray([1.0, -2.0, 0.5])

    totals = xp.exp(log_probabilities(features)).sum(axis=1)
    print(f"probabilities sum to between {totals.min():.6f} and {totals.max():.6f}")

    with sklearn.config_context(array_api_dispatch=True):
        pca = PCA(n_components=3, svd_solver="full").fit(features[:1500])
        components = pca.transform(features)
        ridge = Ridge(solver="svd").fit(components[:1500], target[:1500])
        score = ridge.score(components[1500:], target[1500:])
    print(f"variance explained, as a lazyarr array: {pca.explained_variance_ratio_!r}")
    print(f"R^2 on held-out rows: {score:.4f}")


if __name__ == "__main__":
    main()
