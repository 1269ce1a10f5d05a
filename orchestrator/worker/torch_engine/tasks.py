"""What a step calls: a module, its batch, and whatever else came with it."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..calls import Call, call_with_batch, call_with_inputs
from ..nesting import batch_of, mapped, named_tensors
from ..user_code import Supplied
from ..workloads.network import InputSpec, NetworkRequest
from . import detectors, modules
from .precision import compute_dtype, weights_dtype
from .transformers import DEFAULT_LENGTH, Decoder, Encoder

Run = Callable[[Any, Call], Any]


class Task:
    """A model whose inputs the job describes, or its function supplies."""

    tokens_per_sample: int | None = None
    # Unless it is that of the trainable weights.
    parameter_count: int | None = None

    def __init__(self, request: NetworkRequest, device: Any, supplied: Supplied) -> None:
        self._request, self._device, self.supplied = request, device, supplied
        self.model = supplied.model
        self._laid_out = modules.layout_for(self.model, request.memory_layout == "channels_last")
        self._parameters = modules.forward_parameters(self.model)
        self._specs = request.inputs

    def random_batch(self, size: int) -> Any:
        if self.supplied.batch is not None:
            layers = modules.layers_of(self.model)
            is_batch_first = all(getattr(layer, "batch_first", True) for layer in layers)
            batch = batch_of(self.supplied.batch, size, torch.is_tensor, is_batch_first)
            return mapped(batch, torch.is_tensor, self.placed)
        inputs = {spec.name: self._draw(spec, size) for spec in self._specs}
        return inputs.get(None, inputs)

    def call_for(self, batch: Any) -> Call:
        if self.supplied.batch is not None:
            call = call_with_batch(self._parameters, batch, self.supplied.loss is not None)
        else:
            inputs = batch if isinstance(batch, dict) else {None: batch}
            if self._request.has_backward and detectors.needs_targets(self.model, inputs):
                return detectors.call_with_targets(self.model, *inputs.values())
            call = call_with_inputs(self._parameters, inputs)
        return modules.as_exported(self.model, call)

    def prepared(self, call: Call, run: Run) -> Call:
        """The call that every step makes, where that follows from a first one."""
        return call

    def rewind(self) -> None:
        """Undoes what a step has added to a cache, so that steps are alike."""

    def input_shapes(self, batch: Any) -> list[Any]:
        return [tensor.shape for _, tensor in named_tensors(batch, torch.is_tensor)]

    def describe(self) -> dict[str, Any]:
        return {"notes": self.supplied.notes(self._request)}

    def placed(self, tensor: Any) -> Any:
        dtype = weights_dtype(self._request) if modules.follows_precision(tensor) else None
        return self._laid_out(tensor.to(self._device, dtype))

    def _draw(self, spec: InputSpec, size: int) -> Any:
        shape, device = (size, *spec.shape), self._device
        if spec.dtype != "float":
            return torch.randint(spec.high, shape, dtype=getattr(torch, spec.dtype), device=device)
        values = torch.empty(shape, dtype=weights_dtype(self._request), device=device)
        return self._laid_out(values.uniform_(-1, 1))


class TransformerTask(Task):
    """One of our own transformers."""

    def __init__(self, request: NetworkRequest, device: Any, supplied: Supplied) -> None:
        super().__init__(request, device, supplied)
        length = request.sequence_length or DEFAULT_LENGTH
        self._specs = [InputSpec(None, (length,), "int64", self.model.size.vocab_size)]
        self.tokens_per_sample = 1 if request.decodes else length

    def prepared(self, call: Call, run: Run) -> Call:
        """Each decoding step adds one token to the same context."""
        if not self._request.has_cache:
            return call
        (tokens,) = call.args
        size, length = tokens.shape
        cache = self.model.new_cache(size, length + 1, compute_dtype(self._request))
        if not self._request.decodes:
            return Call((tokens, cache), {}, [])
        # One prompt is read and copied: reading all would take more memory than decoding does.
        first = [(keys[:1], values[:1]) for keys, values in cache]
        run(self.model, Call((tokens[:1], first), {}, []))
        for half in (half for layer in cache for half in layer):
            half[1:] = half[:1]
        return Call((tokens[:, :1].contiguous(), cache, length), {}, [])

    def input_shapes(self, batch: Any) -> list[Any]:
        return [(len(batch), self.tokens_per_sample)]


def task_for(request: NetworkRequest, device: Any, supplied: Supplied) -> Task:
    is_ours = isinstance(supplied.model, (Encoder, Decoder))
    return (TransformerTask if is_ours else Task)(request, device, supplied)
