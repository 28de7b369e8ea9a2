"""Align an SLO image with a fundus photograph, and carry points across with their expected error."""

import numpy as np

import retinalign as ra

sample = ra.sample_pair()  # with your own images: ra.register("fundus.png", "slo.png")
result = ra.register(sample.fundus, sample.slo)
print(f"{result.verdict}: {result.reason}")

on_slo = np.array([[192, 192], [60, 300], [330, 80]])
on_fundus = result.transform(on_slo)
radii = result.error_at(on_slo)  # fundus pixels; each holds the truth 95% of the time
errors = np.linalg.norm(on_fundus - sample.truth(on_slo), axis=1)  # known only because the SLO is simulated

for (x, y), (u, v), radius, error in zip(on_slo, on_fundus, radii, errors, strict=True):
    print(f"SLO ({x}, {y}) is fundus ({u:.1f}, {v:.1f}) within {radius:.2f} px; the true error is {error:.2f} px")
