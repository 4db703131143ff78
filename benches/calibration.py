"""Simulates every rate that pcakit states, and prints the tables of docs/calibration.md.

    python benches/calibration.py [limits] [training] [counts] [intervals] [--effort 1]

Every table is drawn from a seeded population with three components, and judged on new rows or
against the population's true values.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import signal

from pcakit import (
    PCA,
    PPCA,
    FactorAnalysis,
    IncrementalPCA,
    KernelPCA,
    RobustPCA,
    RotatedPCA,
    diagnostics,
)

SHAPES = {"tall": (400, 12), "square": (80, 80), "wide": (40, 300)}
#: The standard deviation that each component gives a typical column.
STRENGTHS = np.array([2.0, 1.2, 0.7])
AUTOCORRELATION = 0.7
NEW_ROWS = 1000


@dataclass
class Population:
    """Rows near three axes. `condition` names how they depart from plain Gaussian rows."""

    columns: int
    condition: str
    seed: int
    count: int = 3

    def __post_init__(self):
        self.rng = np.random.default_rng([self.seed, self.columns])
        axes = np.linalg.qr(self.rng.standard_normal((self.columns, 3)))[0].T
        self.loadings = (STRENGTHS[:, None] * axes * self.columns**0.5)[: self.count]
        unequal = np.exp(self.rng.uniform(np.log(0.1), np.log(1.2), self.columns))
        self.noise = unequal if self.condition == "unequal noise" else np.full(self.columns, 0.5)

    def covariance(self):
        return self.loadings.T @ self.loadings + np.diag(self.noise**2)

    def rows(self, n, training=True):
        shape = (n + 20, self.count + self.columns)
        draws = self.rng.standard_normal(shape)
        if self.condition == "heavy tails":
            draws = self.rng.standard_t(5, shape) * 0.6**0.5
        if self.condition == "autocorrelated":
            draws = signal.lfilter(
                [(1 - AUTOCORRELATION**2) ** 0.5], [1, -AUTOCORRELATION], draws, 0
            )
        X = draws[20:, : self.count] @ self.loadings + draws[20:, self.count :] * self.noise
        if self.condition == "20% missing":
            X[self.rng.random(X.shape) < 0.2] = np.nan
        if self.condition == "missing blocks":
            third = self.columns // 3
            X[: n // 2, :third] = X[n // 2 :, -third:] = np.nan
        if self.condition == "10% outliers" and training:
            X[::10] += 4 * self.rng.standard_normal((len(X[::10]), self.columns))
        return X


MODELS = {
    "PCA": lambda n: PCA(3),
    "PCA, 8 components": lambda n: PCA(8),
    "PCA, scaled": lambda n: PCA(3, scale=True),
    "PCA, weighted": lambda n: PCA(3),
    'PCA, missing="mean"': lambda n: PCA(3, missing="mean"),
    'PCA, missing="project"': lambda n: PCA(3, missing="project"),
    "IncrementalPCA, half-life n/3": lambda n: IncrementalPCA(3, halflife=n / 3),
    "PPCA": lambda n: PPCA(3),
    "RobustPCA": lambda n: RobustPCA(3),
    "FactorAnalysis": lambda n: FactorAnalysis(3),
    "RotatedPCA": lambda n: RotatedPCA(3, rotation="oblimin"),
    "KernelPCA, RBF": lambda n: KernelPCA(5, kernel="rbf", gamma=n / 60_000),
}
NOISES = ("Gaussian", "unequal noise", "heavy tails", "autocorrelated")
#: Each model and condition, with its trials. Slow fits get fewer.
LIMITS = [
    *(("PCA", condition, 40) for condition in NOISES),
    ("PCA, 8 components", "Gaussian", 30),
    ("PCA, scaled", "unequal noise", 30),
    ("PCA, weighted", "Gaussian", 30),
    ('PCA, missing="mean"', "20% missing", 20),
    ('PCA, missing="project"', "20% missing", 20),
    ("IncrementalPCA, half-life n/3", "Gaussian", 30),
    ("PPCA", "unequal noise", 20),
    ("PPCA", "20% missing", 12),
    ("PPCA", "missing blocks", 8),
    ("RobustPCA", "Gaussian", 10),
    ("RobustPCA", "10% outliers", 10),
    ("FactorAnalysis", "unequal noise", 10),
    ("FactorAnalysis", "20% missing", 4),
    ("RotatedPCA", "unequal noise", 15),
    ("KernelPCA, RBF", "Gaussian", 20),
]
INTERVALS = [
    *(("PCA", condition, 25) for condition in NOISES),
    ("PCA, 8 components", "Gaussian", 15),
    ("PCA, weighted", "Gaussian", 12),
    ("PPCA", "20% missing", 5),
    ("RobustPCA", "10% outliers", 5),
]


def _trials(name, condition, shape, trials):
    """Each trial's population, training rows, fitted model and weights."""
    n, columns = shape
    for seed in range(trials):
        population = Population(columns, condition, seed)
        X, weights = population.rows(n), {}
        if "weighted" in name:
            weights = {"sample_weight": population.rng.dirichlet(np.full(n, 4))}
        yield population, X, MODELS[name](n).fit(X, **weights), weights


def false_alarms(name, condition, shape, trials, *, alpha=0.01, method="auto", rows="new"):
    """The fractions of normal rows that the limits of T² and of SPE flag."""
    rates = []
    for population, X, model, weights in _trials(name, condition, shape, trials):
        given = population.rows(round(1.5 / alpha), False) if method == "empirical" else X
        limits = diagnostics.control_limits(
            model, given, alpha=alpha, method=method, rows=rows, **weights
        )
        clean = np.delete(X, np.s_[::10], axis=0) if "outliers" in condition else X
        judged = population.rows(NEW_ROWS, False) if rows == "new" else clean
        statistics = diagnostics.hotelling_t2(model, judged), diagnostics.spe(model, judged)
        rates.append((np.transpose(statistics) > limits).mean(axis=0))
    return np.mean(rates, axis=0)


def counts_found(condition, shape, trials):
    """The fractions of tables in which the count is right: with three components, and with none."""

    def found(count, seed):
        X = Population(shape[1], condition, seed, count).rows(shape[0])
        return diagnostics.choose_n_components(X).n_components == count

    return np.array([np.mean([found(count, seed) for seed in range(trials)]) for count in (3, 0)])


def coverage(name, condition, shape, trials):
    """The fractions of 95% intervals that hold the truth: for variances, ratios, and the entries of
    axes that have intervals. The last figure is the fraction of axes that have them."""
    held = [[], [], [], []]
    for population, X, model, weights in _trials(name, condition, shape, trials):
        found = diagnostics.bootstrap(model, X, n_resamples=40, **weights)
        values, vectors = np.linalg.eigh(population.covariance())
        count = len(model.components_)
        variances, axes = values[::-1][:count], vectors.T[::-1][:count]
        axes = axes * np.sign((axes * model.components_).sum(axis=1, keepdims=True))
        intervals = found.explained_variance, found.explained_variance_ratio, found.components
        truths = variances, variances / values.sum(), axes
        for hits, (low, high), truth in zip(held, intervals, truths, strict=False):
            hits.extend(((low <= truth) & (truth <= high))[~np.isnan(low)])
        held[3].extend(~np.isnan(found.components[0][:, 0]))
    return np.array([np.mean(hits) if hits else np.nan for hits in held])


def _table(heading, rows, measure, digits):
    sizes = " | ".join(f"{name}, {n}×{d}" for name, (n, d) in SHAPES.items())
    print(f"\n| {heading} | trials | {sizes} |\n|{'---|' * (heading.count('|') + 5)}")
    for *labels, trials in rows:
        figures = (100 * measure(*labels, shape, trials) for shape in SHAPES.values())
        entries = (" / ".join(f"{value:.{digits}f}" for value in each) for each in figures)
        print(
            "|", " | ".join([*labels, str(trials), *entries]).replace("nan", "–"), "|", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["limits", "training", "counts", "intervals"])
    parser.add_argument("--effort", type=float, default=1, help="a factor on the number of trials")
    parser.add_argument("--only", default="", help="the rows whose labels hold this text")
    arguments = parser.parse_args()

    def chosen(rows):
        wanted = (row for row in rows if arguments.only in " ".join(row[:-1]))
        return [(*row[:-1], max(round(row[-1] * arguments.effort), 1)) for row in wanted]

    def other_limits(name, condition, options, shape, trials):
        how = {"rows": "training"} if "training" in options else {"method": "empirical"}
        return false_alarms(name, condition, shape, trials, alpha=0.05, **how)

    warnings.simplefilter("ignore")
    if "limits" in arguments.parts:
        _table("model | data", chosen(LIMITS), false_alarms, 1)
    if "training" in arguments.parts:
        rows = [
            ("PCA", "Gaussian", 'rows="training"', 30),
            ("PPCA", "20% missing", 'rows="training"', 20),
            ("RobustPCA", "10% outliers", 'rows="training"', 20),
            ("PCA", "heavy tails", 'method="empirical"', 60),
        ]
        _table("model | data | option", chosen(rows), other_limits, 1)
    if "counts" in arguments.parts:
        conditions = (*NOISES, "20% missing", "missing blocks")
        _table("data", chosen((condition, 20) for condition in conditions), counts_found, 0)
    if "intervals" in arguments.parts:
        _table("model | data", chosen(INTERVALS), coverage, 0)


if __name__ == "__main__":
    main()
