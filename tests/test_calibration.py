"""A small seeded part of benches/calibration.py: stated rates hold in simulation."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

calibration = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "benches/calibration.py"))
)
TALL, WIDE = (200, 10), (40, 120)
# The simulation's fits may warn, for instance of a local maximum.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("model", "condition", "shape", "trials"),
    [
        ("PCA", "heavy tails", TALL, 10),
        ("PCA, scaled", "unequal noise", WIDE, 10),
        ("PCA", "autocorrelated", WIDE, 12),
        ("PCA, weighted", "Gaussian", WIDE, 10),
        ('PCA, missing="project"', "20% missing", TALL, 6),
        ("IncrementalPCA, half-life n/3", "Gaussian", TALL, 6),
        ("PPCA", "20% missing", TALL, 4),
        ("RobustPCA", "10% outliers", TALL, 3),
        ("FactorAnalysis", "unequal noise", TALL, 4),
        ("RotatedPCA", "unequal noise", WIDE, 10),
        ("KernelPCA, RBF", "Gaussian", TALL, 4),
    ],
)
def test_limits_flag_alpha_of_new_rows(model, condition, shape, trials):
    rates = calibration.false_alarms(model, condition, shape, trials, alpha=0.05)
    assert ((rates > 0.02) & (rates < 0.08)).all(), rates


def test_empirical_limits_are_unbiased():
    rates = calibration.false_alarms("PCA", "heavy tails", TALL, 80, alpha=0.1, method="empirical")
    assert rates == pytest.approx([0.1, 0.1], abs=0.025)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("condition", ["unequal noise", "heavy tails", "missing blocks"])
def test_the_count_is_the_planted_one(condition, shape):
    assert list(calibration.counts_found(condition, shape, 3)) == [1, 1]


@pytest.mark.parametrize(
    ("model", "shape"), [("PCA", TALL), ("PCA", (40, 600)), ("PCA, 8 components", WIDE)]
)
def test_intervals_hold_the_truth(model, shape):
    *held, with_intervals = calibration.coverage(model, "Gaussian", shape, 20)
    assert min(held) >= 0.85, held
    assert with_intervals > 0.1
    assert held[2] < 0.99
