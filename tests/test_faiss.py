"""The hand-over to faiss, as the tutorial on embeddings has it."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import table

PAGE = Path(__file__).parents[1] / "docs" / "tutorials" / "embeddings.md"


@pytest.mark.parametrize("options", ["center=False", "whiten=True"])
def test_the_index_searches_the_scores(options, drawing):
    np.save("minilm.npy", table(600, 200).astype("f"))
    (code,), names = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S), {}
    exec(code.replace("center=False", options), names)
    queries, corpus = (
        names["projection"].transform(names[rows], normalize=True) for rows in ("queries", "corpus")
    )
    wanted = np.sort(queries @ corpus.T, axis=1)[:, :-11:-1]
    assert_allclose(names["similarities"], wanted, atol=1e-4)
