"""A pretrained BERT encoder, and real text to run it on."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mws import InputError

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_LENGTH = 64  # tokens in a passage, with the two that mark its ends


class Encoder(NamedTuple):
    """A BERT encoder's arrays, under their names in its checkpoint."""

    arrays: Mapping[str, np.ndarray]
    layers: int
    heads: int


def python_manual() -> str:
    """Returns the language reference that comes with Python: English prose that needs no download."""
    paragraphs = (" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    # Topics share paragraphs, and a repeat could land among both the calibrating and the held-out tokens.
    return " ".join(dict.fromkeys(part for part in paragraphs if len(part) > 150 and part.endswith(".")))


def load(name: str, text: str) -> tuple[Encoder, np.ndarray]:
    """Downloads a model by name. Returns it, and the text as tokens of shape (passages, 64)."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text("utf-8"))
    arrays = load_file(hf_hub_download(name, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.truncation = tokenizer.padding = None
    first, *tokens, last = tokenizer.compile().encode(text).ids
    passages = np.reshape(tokens[: len(tokens) - len(tokens) % (_LENGTH - 2)], (-1, _LENGTH - 2))
    passages = np.pad(passages, ((0, 0), (1, 1)), constant_values=((0, 0), (first, last)))
    return Encoder(arrays, config["num_hidden_layers"], config["num_attention_heads"]), passages


def split(passages: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """Draws separate sets of random passages, which hold at least each count of tokens."""
    ends = np.cumsum([-(-count // passages.shape[1]) for count in counts])
    if ends[-1] > len(passages):
        raise InputError(f"The text has only '{passages.size}' tokens. Give a longer one, or ask for fewer.")
    return np.split(np.random.default_rng(0).permutation(passages), ends)[:-1]


def encode(arrays: Mapping[str, jax.Array], tokens: jax.Array, layers: int, heads: int) -> jax.Array:
    """Returns the last hidden states (passages, tokens, width) of BERT (Devlin et al. 2019)."""

    def dense(name: str, x: jax.Array) -> jax.Array:
        return x @ arrays[f"{name}.weight"].T + arrays[f"{name}.bias"]

    def norm(name: str, x: jax.Array) -> jax.Array:
        scaled = jax.nn.standardize(x, epsilon=1e-12) * arrays[f"{name}.LayerNorm.weight"]
        return scaled + arrays[f"{name}.LayerNorm.bias"]

    word, place, kind = (
        jnp.asarray(arrays[f"embeddings.{name}_embeddings.weight"])
        for name in ("word", "position", "token_type")
    )
    x = norm("embeddings", word[tokens] + place[: tokens.shape[1]] + kind[0])
    for block in (f"encoder.layer.{index}" for index in range(layers)):
        query, key, value = (
            dense(f"{block}.attention.self.{name}", x).reshape(*tokens.shape, heads, -1)
            for name in ("query", "key", "value")
        )
        attended = jax.nn.dot_product_attention(query, key, value).reshape(x.shape)
        x = norm(f"{block}.attention.output", x + dense(f"{block}.attention.output.dense", attended))
        hidden = jax.nn.gelu(dense(f"{block}.intermediate.dense", x), approximate=False)
        x = norm(f"{block}.output", x + dense(f"{block}.output.dense", hidden))
    return x
