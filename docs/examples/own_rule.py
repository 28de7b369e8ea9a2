"""Add a binning rule of your own, and use it wherever an estimator is named."""

import retinalign as ra


def rice(values):
    """Twice the cube root of the number of values."""
    return 2 * len(values) ** (1 / 3)


ra.add_rule("rice", rice)

sample = ra.sample_pair()
for rule in ("sturges", "rice"):
    print(f"{rule} gives the SLO {ra.bin_count(sample.slo.pixels, rule)} bins")

result = ra.register(sample.fundus, sample.slo, estimator="rice", model="affine")
print(f"{result.settings.label}: {result.verdict}")
