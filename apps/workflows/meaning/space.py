"""Puts every model's similarities on one scale, where unrelated texts score about zero."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Indexes = NDArray[np.intp]


def unit(rows: Vectors) -> Vectors:
    lengths = np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return np.asarray(rows / lengths, dtype=np.float32)


def distinct(rows: Vectors) -> tuple[Vectors, Indexes]:
    """The rows without repeats, and each original row's place among them."""
    seen: dict[bytes, int] = {}
    places = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in rows], dtype=np.intp)
    return rows[np.unique(places, return_index=True)[1]], places


def likeness(rows: Vectors) -> Vectors:
    """How similar each of two or more rows is to the centre of the others."""
    scores: Vectors = (rows * unit(rows.sum(axis=0) - rows)).sum(axis=1)
    return scores


@dataclass(frozen=True)
class Space:
    origin: Vectors  # What all texts have in common.
    unrelated: Vectors
    noise: float  # The standard deviation of the similarity of unrelated texts.

    @classmethod
    def of(cls, unrelated: Vectors) -> "Space":
        """Calibrate on a model's vectors for `unrelated.SENTENCES`."""
        origin = unrelated.mean(axis=0)
        rows = unit(unrelated - origin)
        return cls(origin, rows, float((rows @ rows.T)[np.triu_indices(len(rows), 1)].std()))

    def centre(self, vectors: Vectors) -> Vectors:
        return unit(vectors.reshape(-1, len(self.origin)) - self.origin)
