"""What centring, reduction and whitening do to a search among real sentence embeddings.

The texts are the first paragraphs of the docstrings of NumPy, SciPy and scikit-learn, embedded by
all-MiniLM-L6-v2. It needs faiss-cpu, huggingface_hub, onnxruntime and tokenizers 1.
"""

import argparse
import importlib
import inspect
import re
import warnings
from pathlib import Path

import faiss
import numpy as np

from pcakit import PCA

MODEL = "Xenova/all-MiniLM-L6-v2"
MODULES = {
    "numpy": "linalg fft random",
    "scipy": "cluster.hierarchy fft integrate interpolate linalg ndimage optimize signal sparse "
    "sparse.csgraph sparse.linalg spatial spatial.distance special stats",
    "sklearn": "cluster covariance datasets decomposition ensemble feature_selection linear_model "
    "manifold metrics model_selection neighbors preprocessing svm",
}
NEIGHBOURS = 10


def texts(count):
    """Distinct summaries, in a fixed random order."""
    names = ["numpy", *(f"{top}.{sub}" for top, subs in MODULES.items() for sub in subs.split())]
    found = set()
    with warnings.catch_warnings(action="ignore"):
        for module in map(importlib.import_module, names):
            for name in module.__all__:
                value = vars(module).get(name)
                parts = re.split(r"\n\s*\n", inspect.getdoc(value) or "") if callable(value) else []
                prose = (" ".join(part.split()) for part in parts if not re.match(r"\w+\(", part))
                found.add(next(prose, ""))
    usable = sorted(text for text in found if 20 <= len(text) <= 200)
    return np.random.default_rng(0).permutation(usable)[:count].tolist()


def embed(sentences):
    """The mean of each sentence's token vectors, at unit length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    rows = []
    for encoded in map(tokenizer.encode, sentences):
        ids = np.array([encoded.ids])[:, np.array(encoded.attention_mask, bool)]
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        rows.append(session.run(None, inputs)[0][0].mean(axis=0))
    return unit(np.array(rows))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def nearest(corpus, queries, count=NEIGHBOURS, metric=faiss.METRIC_INNER_PRODUCT):
    return faiss.knn(np.ascontiguousarray(queries), np.ascontiguousarray(corpus), count, metric)[1]


def recall(found, wanted):
    return (found[:, :, None] == wanted[:, None]).any(axis=1).mean()


def searches(corpus, queries, k):
    """The neighbours that each way of reducing to `k` dimensions finds."""

    def scores(**options):
        model = PCA(k, **options).fit(corpus)
        return model.transform(corpus), model.transform(queries)

    centred, plain = scores(), scores(center=False)
    return {
        "first columns, cosine": nearest(unit(corpus[:, :k]), unit(queries[:, :k])),
        "centred, inner product": nearest(*centred),
        "centred, cosine": nearest(*map(unit, centred)),
        "centred, Euclidean": nearest(*centred, metric=faiss.METRIC_L2),
        "not centred, inner product": nearest(*plain),
        "not centred, cosine": nearest(*map(unit, plain)),
        "whitened, cosine": nearest(*map(unit, scores(whiten=True))),
        "not centred, cosine, among 50": nearest(*map(unit, plain), 50),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a .npy file, which is made if it does not exist")
    parser.add_argument("--texts", type=int, default=1800)
    options = parser.parse_args()
    if not options.path.exists():
        np.save(options.path, embed(texts(options.texts)))
    vectors = np.load(options.path)
    queries, corpus = vectors[:300], vectors[300:]
    wanted, counts = nearest(corpus, queries), (32, 64, 128, 256, 380)
    print(f"{len(corpus)} texts, {len(queries)} queries, recall@{NEIGHBOURS} at {counts}")
    print(f"The mean has length {np.linalg.norm(corpus.mean(axis=0)):.2f}.")
    found = [searches(corpus, queries, k) for k in counts]
    for name in found[0]:
        print("|", " | ".join([name, *(f"{recall(f[name], wanted):.2f}" for f in found)]), "|")
