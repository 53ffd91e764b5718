"""A BERT sentence model, read from a folder and run in NumPy.

ONNX Runtime would be shorter. But its wheels upload telemetry by default, and this process holds the keys.
"""

import json
from hashlib import sha256
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load
from tokenizers import Tokenizer, Truncation

from sordino._verify.text import decode_saved
from sordino.errors import SordinoError

Vector = NDArray[np.float32]
FILES = ("config.json", "model.safetensors", "tokenizer.json")
MAX_FILE = 1 << 30
MAX_TOKENS = 256
_MAX_CHARACTERS = 4000
_REMEDY = f"Name a folder with the {', '.join(FILES)} of a model such as sentence-transformers/all-MiniLM-L6-v2."


def _read(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_FILE:
        raise SordinoError(f"{path} is missing, or larger than 1 GiB. {_REMEDY}")
    return path.read_bytes()


class Embedder:
    def __init__(self, folder: Path) -> None:
        files = {name: _read(folder / name) for name in FILES}
        # What `sha256sum config.json model.safetensors tokenizer.json | sha256sum` gives.
        listed = "".join(f"{sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
        self.digest = sha256(listed.encode()).hexdigest()
        try:
            self._config = config = json.loads(decode_saved(files["config.json"]))
            kind = config["model_type"], config["hidden_act"], config.get("position_embedding_type", "absolute")
            if kind != ("bert", "gelu", "absolute"):
                raise ValueError("it is not a BERT model with GELU and absolute positions")
            self._weights = {name: array.astype(np.float32) for name, array in load(files["model.safetensors"]).items()}
            self._tokenizer = Tokenizer.from_str(decode_saved(files["tokenizer.json"])).compile()
            self._truncation = Truncation(min(MAX_TOKENS, config["max_position_embeddings"]))
            if not np.isfinite(self("a test")).all():
                raise ValueError("its output is not a finite number")
        except Exception as error:  # noqa: BLE001 - each of the three libraries has errors of its own
            raise SordinoError(f"cannot load the model in {folder}: {error!r:.200}. {_REMEDY}") from None

    def _dense(self, name: str, rows: Vector) -> Vector:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, rows: Vector) -> Vector:
        deviation = np.sqrt(rows.var(-1, keepdims=True) + self._config["layer_norm_eps"])
        scaled: Vector = (rows - rows.mean(-1, keepdims=True)) / deviation
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]

    def _layer(self, name: str, rows: Vector) -> Vector:
        heads = len(rows), self._config["num_attention_heads"], -1
        parts = (self._dense(f"{name}.attention.self.{part}", rows) for part in ("query", "key", "value"))
        query, key, value = (part.reshape(heads).swapaxes(0, 1) for part in parts)
        scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (attention / attention.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(rows.shape)
        rows = self._norm(f"{name}.attention.output", rows + self._dense(f"{name}.attention.output.dense", mixed))
        hidden = self._dense(f"{name}.intermediate.dense", rows)
        hidden *= 0.5 + 0.5 * np.tanh(0.7978846 * hidden * (1 + 0.044715 * hidden * hidden))  # GELU. NumPy has no erf.
        return self._norm(f"{name}.output", rows + self._dense(f"{name}.output.dense", hidden))

    def __call__(self, text: str) -> Vector:
        """Return the mean embedding of the text's first tokens, scaled to length 1."""
        start = text[:_MAX_CHARACTERS].encode(errors="replace").decode()
        ids = list(self._tokenizer.encode(start, padding=None, truncation=self._truncation).ids)
        words, positions, token_types = (
            self._weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        rows = self._norm("embeddings", words[ids] + positions[: len(ids)] + token_types[0])
        for number in range(self._config["num_hidden_layers"]):
            rows = self._layer(f"encoder.layer.{number}", rows)
        mean: Vector = rows.mean(0)
        return mean / float(np.linalg.norm(mean))
