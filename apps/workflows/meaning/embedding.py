"""Turns texts into vectors with a local sentence embedding model."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from apps.workflows.meaning.space import Space, Vectors, unit
from apps.workflows.meaning.unrelated import SENTENCES

# In order of preference: quantised weights are four times as fast, and a quarter of the size.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
POOLING_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
# A request says what it is about early on, and time grows with length.
MAX_TOKENS = 128
MAX_CHARACTERS = 2000


class ModelError(Exception):
    """The model cannot be used. The message is one line for an admin."""


class Embedder:
    def __init__(self, model: str) -> None:
        """Load a folder, or a Hugging Face name, which is downloaded the first time."""
        # Both libraries report usage unless told otherwise before they are imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        tokenizers.set_max_threads(1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            folder = _folder(model)
            weights = _weights(model, _files(folder))
            tokenizer = tokenizers.Tokenizer.from_file(folder / TOKENIZER)
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._pooling = _pooling(folder)
            self._session = onnxruntime.InferenceSession(
                folder / weights, options, providers=["CPUExecutionProvider"]
            )
            self._inputs = [each.name for each in self._session.get_inputs()]
            self.dimensions = len(self._vector(SENTENCES[0]))
            self.space = Space.of(self.embed(SENTENCES))
        except ModelError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            reason = " ".join(str(error).split())[:200]
            raise ModelError(f"The model “{model}” could not be loaded: {reason}") from error

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text."""
        # One at a time: a quantised model scales by its whole batch, so a text's vector would
        # depend on its neighbours, and batches are only a fifth faster.
        rows = np.array([self._vector(text) for text in texts], dtype=np.float32)
        return unit(rows.reshape(len(texts), self.dimensions))

    def _vector(self, text: str) -> Vectors:
        # The tokenizer refuses lone surrogates, which JSON allows.
        text = text.strip()[:MAX_CHARACTERS].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(text).ids or [0]], dtype=np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        # Some exports pool for themselves, and give one row.
        tokens = np.atleast_2d(output)
        if self._pooling == "cls":
            tokens = tokens[:1]
        pooled: Vectors = tokens.max(axis=0) if self._pooling == "max" else tokens.mean(axis=0)
        return pooled


def _files(folder: Path) -> list[str]:
    return [name for name in (*WEIGHTS, TOKENIZER) if (folder / name).is_file()]


def _weights(model: str, files: list[str]) -> str:
    found = [name for name in WEIGHTS if name in files]
    if not found:
        raise ModelError(f"The model “{model}” has no ONNX file, such as onnx/model.onnx.")
    if TOKENIZER not in files:
        raise ModelError(f"The model “{model}” has no {TOKENIZER}.")
    return found[0]


def _pooling(folder: Path) -> str:
    path = folder / POOLING
    config = json.loads(path.read_bytes()) if path.is_file() else {"pooling_mode": "mean"}
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True]
    modes = [config.get("pooling_mode"), *(POOLING_MODES.get(flag) for flag in flags)]
    for mode in POOLING_MODES.values():
        if mode in modes:
            return mode
    raise ValueError("its pooling is not by mean, maximum or first token.")


def _folder(model: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if path.is_absolute() or model.startswith(".") or model.count("/") > 1:
        raise ModelError(f"There is no model folder at “{model}”.")
    cached = try_to_load_from_cache(model, TOKENIZER)
    if isinstance(cached, str) and set(_files(Path(cached).parent)) & set(WEIGHTS):
        return Path(cached).parent
    return _download(model)


def _download(model: str) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.errors import HfHubHTTPError

    try:
        files = list_repo_files(model)
        # The weights come last, so that finding them in the cache means that nothing is missing.
        needed = [TOKENIZER, POOLING, _weights(model, files)]
        paths = [hf_hub_download(model, name) for name in needed if name in files]
        return Path(paths[0]).parent
    except ModelError:
        raise
    except Exception as error:  # The hub lets its HTTP library's own errors through.
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise ModelError(f"Hugging Face has no public model named “{model}”.") from error
        raise ModelError(
            f"The model “{model}” could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the network, or use a folder."
        ) from error
