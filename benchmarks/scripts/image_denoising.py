"""Total-variation denoising of a phantom by Chambolle's projection, for several weights."""

import numpy as np
from scipy import ndimage

HOT = "denoise"


def gradient(u):
    gx, gy = np.zeros_like(u), np.zeros_like(u)
    gx[:-1] = np.diff(u, axis=0)
    gy[:, :-1] = np.diff(u, axis=1)
    return gx, gy


def divergence(px, py):
    d = px + py
    d[1:] -= px[:-1]
    d[:, 1:] -= py[:, :-1]
    return d


def denoise(image, weight, iterations=250, tau=0.24):
    px, py = np.zeros_like(image), np.zeros_like(image)
    for _ in range(iterations):
        gx, gy = gradient(divergence(px, py) - image / weight)
        norm = 1 + tau * np.sqrt(gx**2 + gy**2)
        px = (px + tau * gx) / norm
        py = (py + tau * gy) / norm
    return image - weight * divergence(px, py)


def psnr(a, b):
    return -10 * np.log10(np.mean((a - b) ** 2))


def main():
    y, x = np.mgrid[-1:1:300j, -1:1:300j]
    clean = 0.6 * (x**2 / 0.7 + y**2 / 0.9 < 1) + 0.3 * ((x - 0.2) ** 2 + y**2 < 0.05)
    noisy = clean + np.random.default_rng(6).normal(0, 0.15, clean.shape)
    print(f"noisy {psnr(noisy, clean):.2f} dB, median filter {psnr(ndimage.median_filter(noisy, 3), clean):.2f} dB")
    scores = {}
    for weight in (0.05, 0.1, 0.15, 0.2, 0.3, 0.5):
        scores[weight] = psnr(denoise(noisy, weight), clean)
        print(f"weight {weight}: {scores[weight]:.2f} dB")
    return denoise(noisy, max(scores, key=scores.get))


if __name__ == "__main__":
    main()
