import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture
def drawing(tmp_path, monkeypatch):
    """Works in an empty folder, and closes every figure afterwards."""
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    yield tmp_path
    plt.close("all")
