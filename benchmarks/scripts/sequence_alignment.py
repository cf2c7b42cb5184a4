"""Smith-Waterman scores of mutated reads against a gene, with affine gaps."""

import random

import numpy as np

HOT = "smith_waterman"
CODE = {"A": 0, "C": 1, "G": 2, "T": 3}


def mutate(sequence, rate):
    out = []
    for base in sequence:
        roll = random.random()
        if roll < rate:
            out.append(random.choice("ACGT"))
        elif roll > 1 - rate / 4:
            continue
        else:
            out.append(base)
    return "".join(out)


def encode(sequence):
    return np.array([CODE[base] for base in sequence])


def smith_waterman(a, b, match=2, mismatch=-3, gap_open=5, gap_extend=2):
    H = np.zeros((len(a) + 1, len(b) + 1), dtype=int)
    E = np.zeros_like(H)
    F = np.zeros_like(H)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            E[i, j] = max(E[i, j - 1] - gap_extend, H[i, j - 1] - gap_open)
            F[i, j] = max(F[i - 1, j] - gap_extend, H[i - 1, j] - gap_open)
            score = match if a[i - 1] == b[j - 1] else mismatch
            H[i, j] = max(0, H[i - 1, j - 1] + score, E[i, j], F[i, j])
    return H.max()


def main():
    random.seed(4)
    gene = "".join(random.choice("ACGT") for _ in range(500))
    scores = []
    for rate in (0.02, 0.1, 0.2, 0.3):
        for _ in range(4):
            start = random.randrange(300)
            read = mutate(gene[start:start + 150], rate)[:100]
            scores.append(smith_waterman(encode(read), encode(gene)))
        print(f"mutation rate {rate}: scores {[int(s) for s in scores[-4:]]}")
    return np.array(scores)


if __name__ == "__main__":
    main()
