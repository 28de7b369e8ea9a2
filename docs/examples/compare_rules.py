"""Compare binning rules by how often they lead the optimizer to the truth from the same starts."""

import retinalign as ra

sample = ra.sample_pair()
fundus, slo = ra.PreparedImage(sample.fundus), ra.PreparedImage(sample.slo)  # once, for all the trials

for estimator in ("fixed:256", "scott", "sturges"):
    trial = ra.capture(fundus, slo, truth=sample.truth, starts=24, seed=0, preset="legg", estimator=estimator)
    stuck = sum(trial.outcomes == "search")  # these ended on a lower peak than the truth's
    print(f"{estimator}: {trial.success:.0%} of the starts reached the truth, and {stuck} stopped at a local optimum")
