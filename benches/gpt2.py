"""GPT-2's hidden states on English text, by a NumPy forward pass.

It needs `huggingface_hub`, `safetensors` and `tokenizers` 1.0, and downloads 550 MB once.
"""

import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

CONTEXT, HEADS = 128, 12


def _block(x, weights):
    """One transformer block on sequences of shape (count, CONTEXT, 768)."""

    def linear(x, name):
        product = x.reshape(-1, x.shape[-1]) @ weights(f"{name}.weight") + weights(f"{name}.bias")
        return product.reshape(*x.shape[:-1], -1)

    def normalized(x, name):
        z = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return z * weights(f"{name}.weight") + weights(f"{name}.bias")

    heads = linear(normalized(x, "ln_1"), "attn.c_attn").reshape(len(x), CONTEXT, 3, HEADS, -1)
    query, key, value = heads.transpose(2, 0, 3, 1, 4)
    logits = np.where(np.tri(CONTEXT, dtype=bool), query @ key.swapaxes(2, 3) / 8, -np.inf)
    attention = np.exp(logits - logits.max(-1, keepdims=True))
    mixed = attention / attention.sum(-1, keepdims=True) @ value
    x = x + linear(mixed.swapaxes(1, 2).reshape(x.shape), "attn.c_proj")
    h = linear(normalized(x, "ln_2"), "mlp.c_fc")
    return x + linear(0.5 * h * (1 + np.tanh(0.7978846 * (h + 0.044715 * h * h * h))), "mlp.c_proj")


def activations(n, blocks):
    """The residual stream after some blocks, for `n` tokens of Python's language reference."""
    cache = Path(tempfile.gettempdir()) / f"pcakit-gpt2-{n}-{blocks}.npy"
    if not cache.exists():
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open
        from tokenizers import Tokenizer

        def file(name):
            return hf_hub_download("openai-community/gpt2", name)

        text, count = " ".join(" ".join(topics.values()).split()), -(-n // CONTEXT)
        tokens = Tokenizer.from_file(file("tokenizer.json")).compile().encode(text[: 8 * n]).ids
        tensor = safe_open(file("model.safetensors"), "np").get_tensor
        x = tensor("wte.weight")[np.reshape(tokens[: count * CONTEXT], (count, CONTEXT))]
        x += tensor("wpe.weight")[:CONTEXT]
        for i in range(blocks):
            x = _block(x, lambda name, i=i: tensor(f"h.{i}.{name}"))
        np.save(cache, x.reshape(-1, x.shape[-1])[:n])
    return np.load(cache)
