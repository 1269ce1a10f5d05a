"""The loss that every API style trains against, written once for arrays and for Symbols."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable

import numpy as np

from ..workloads.network import NetworkRequest


@dataclass(frozen=True)
class Output:
    """One output of a network. Axis 1 holds its classes, if it has more than one value there."""

    shape: tuple[int, ...]
    is_probabilities: bool
    is_own_loss: bool

    @classmethod
    def of(cls, values: Any, is_own_loss: bool) -> Output:
        is_probabilities = (
            values.ndim > 1
            and values.min() >= 0
            and np.allclose(values.sum(axis=1, dtype="float64"), 1, atol=0.01)
        )
        return cls(values.shape, bool(is_probabilities), is_own_loss)

    @property
    def classes(self) -> int | None:
        return self.shape[1] if len(self.shape) > 1 and self.shape[1] > 1 else None

    @property
    def label_shape(self) -> tuple[int, ...]:
        return self.shape[:1] + self.shape[2:] if self.classes else self.shape


def trained(kinds: list[Output]) -> dict[int, Output]:
    """By their index, the outputs that get an objective: none if the model has its own loss."""
    return {} if any(kind.is_own_loss for kind in kinds) else dict(enumerate(kinds))


def loss(F: Any, kinds: list[Output], outputs: list[Any], labels: list[Any], half: bool) -> Any:
    """Summed over samples and outputs: cross-entropy for classes, else squared error."""
    own = [output for kind, output in zip(kinds, outputs) if kind.is_own_loss]
    terms = [F.sum(F.cast(output, "float32")) for output in own]
    for kind, output, label in zip(trained(kinds).values(), outputs, labels):
        values = F.cast(output, "float32") if half else output
        if not kind.classes:
            errors = F.square(values - label)
        elif kind.is_probabilities:
            # The gradient is one over this, and must fit in float16.
            errors = -F.log(F.pick(values, label, axis=1) + (1e-4 if half else 1e-12))
        else:
            errors = -F.pick(F.log_softmax(values, axis=1), label, axis=1)
        per_sample = int(np.prod(kind.label_shape[1:]))
        terms.append(F.sum(errors) if per_sample == 1 else F.sum(errors) / per_sample)
    return terms[0] if len(terms) == 1 else F.add_n(*terms)


def check_finite(arrays: Iterable[Any], request: NetworkRequest) -> None:
    if not all(np.isfinite(array.asnumpy()).all() for array in arrays):
        raise request.not_finite()
