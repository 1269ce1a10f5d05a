"""The two symbolic styles: the Module API, and bare executors."""

from __future__ import annotations

from typing import Any

import mxnet as mx

from ..workloads.network import NetworkRequest
from . import objective
from .feeds import DeviceBatch, input_dtype
from .network import PreparedModel


class _Graph:
    """The network's Symbol with the loss on top, and what binding it takes."""

    def __init__(self, request: NetworkRequest, network: PreparedModel) -> None:
        self._request, self._network = request, network
        self.learns = request.has_backward
        self.symbol = network.symbol
        self.label_names: list[str] = []
        if self.learns:
            outputs = list(network.symbol)
            kinds = network.outputs[request.device_batches[0]]
            self.label_names = [f"target{index}_label" for index in objective.trained(kinds)]
            labels = [mx.sym.var(name) for name in self.label_names]
            loss = objective.loss(mx.sym, kinds, outputs, labels, request.dtype == "float16")
            self.symbol = mx.sym.Group([mx.sym.make_loss(loss), *map(mx.sym.BlockGrad, outputs)])

        values = {name: parameter.data() for name, parameter in network.parameters.items()}
        self.arguments = {n: values[n] for n in self.symbol.list_arguments() if n in values}
        self.states = {name: values[name] for name in self.symbol.list_auxiliary_states()}
        self.trainable = [name for name in self.arguments if name in network.trainable]

    def inputs(self, sizes: list[int]) -> list[Any]:
        return [
            mx.io.DataDesc(name, (sum(sizes), *spec.shape), input_dtype(spec, self._request))
            for name, spec in zip(self._network.input_names, self._request.inputs)
        ]

    def labels(self, sizes: list[int]) -> list[Any]:
        descriptions = []
        for index, name in enumerate(self.label_names):
            shapes = [self._network.outputs[size][index].label_shape for size in sizes]
            rows = sum(shape[0] for shape in shapes)
            descriptions.append(mx.io.DataDesc(name, (rows, *shapes[0][1:])))
        return descriptions

    def release_block(self) -> None:
        """Moves Gluon's copy of the weights off the device, whose memory is being measured."""
        self.arguments = self.states = {}
        for parameter in self._network.parameters.values():
            parameter.grad_req = "null"
            parameter.reset_ctx(mx.cpu())


class ModuleStyle:
    def __init__(
        self,
        api: str,
        request: NetworkRequest,
        network: PreparedModel,
        devices: list[Any],
        optimizer: Any,
    ) -> None:
        graph = _Graph(request, network)
        self._trainable, self._learns = graph.trainable, graph.learns
        self._is_even = len(set(request.device_batches)) == 1
        self._module = mx.mod.Module(
            graph.symbol,
            data_names=network.input_names,
            label_names=graph.label_names,
            context=devices,
            work_load_list=request.device_batches,
            fixed_param_names=[name for name in graph.arguments if name not in graph.trainable],
        )
        labels = graph.labels(request.device_batches) or None
        self._module.bind(graph.inputs(request.device_batches), labels, for_training=graph.learns)
        self._module.set_params(graph.arguments, graph.states)
        graph.release_block()
        if request.has_optimizer:
            self._module.init_optimizer(kvstore=request.kvstore, optimizer=optimizer)

    def infer(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        self._module.forward(self._data(batch), is_train=False)
        return [outputs[int(self._learns) :] for outputs in self._outputs()]

    def learn(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        self._module.forward_backward(self._data(batch))
        return self._outputs()

    def update(self) -> None:
        self._module.update()

    def weights(self) -> dict[str, list[Any]]:
        executors = self._module._exec_group.execs
        return {
            name: [executor.arg_dict[name] for executor in executors] for name in self._trainable
        }

    def _outputs(self) -> list[list[Any]]:
        return [
            list(outputs) for outputs in zip(*self._module.get_outputs(merge_multi_context=False))
        ]

    def _data(self, batch: list[DeviceBatch]) -> Any:
        parts = [
            mx.io.DataBatch(part.inputs, part.labels if self._learns else []) for part in batch
        ]
        if self._is_even:
            return parts
        # A Module takes ready-made parts only if they are of one size.
        first = batch[0].inputs[0].context

        def joined(columns: list[list[Any]]) -> list[Any]:
            return [
                mx.nd.concat(*(array.as_in_context(first) for array in arrays), dim=0)
                for arrays in zip(*columns)
            ]

        return mx.io.DataBatch(joined([p.data for p in parts]), joined([p.label for p in parts]))


class ExecutorStyle:
    def __init__(
        self,
        api: str,
        request: NetworkRequest,
        network: PreparedModel,
        devices: list[Any],
        optimizer: Any,
    ) -> None:
        graph = _Graph(request, network)
        self._trainable, self._learns = graph.trainable, graph.learns
        self._fed = network.input_names + graph.label_names
        self._loaded: list[DeviceBatch] | None = None
        self._executors = []
        for size, device in zip(request.device_batches, devices):
            fed = graph.inputs([size]) + graph.labels([size])
            executor = graph.symbol.simple_bind(
                device,
                # Unless told otherwise, it would also compute a gradient for the input.
                grad_req=dict.fromkeys(graph.trainable, "write") if graph.learns else "null",
                type_dict={item.name: item.dtype for item in fed},
                **{item.name: item.shape for item in fed},
            )
            executor.copy_params_from(graph.arguments, graph.states)
            self._executors.append(executor)
        graph.release_block()

        self._keys = list(range(len(self._trainable)))
        # In the order of Gluon's Trainer, which decides how updates are fused.
        names, weights = sorted(self._trainable), self.weights()
        self._weights = [weights[name] for name in names]
        self._gradients = [[e.grad_dict[name] for e in self._executors] for name in names]
        self._store = None
        if request.has_optimizer:
            self._updater = mx.optimizer.get_updater(optimizer)
            if len(devices) > 1 or request.kvstore.startswith("dist"):
                self._store = mx.kv.create(request.kvstore)
                self._store.set_optimizer(optimizer)
                self._store.init(self._keys, [copies[0] for copies in self._weights])
                self._store.pull(self._keys, self._weights)

    def infer(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        self._load(batch)
        return [
            executor.forward(is_train=False)[int(self._learns) :] for executor in self._executors
        ]

    def learn(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        self._load(batch)
        for executor in self._executors:
            executor.forward(is_train=True)
            executor.backward()
        return [executor.outputs for executor in self._executors]

    def update(self) -> None:
        if self._store is None:
            gradients, weights = (
                [array for (array,) in each] for each in (self._gradients, self._weights)
            )
            self._updater(self._keys, gradients, weights)
            return
        for key in self._keys:
            self._store.push(key, self._gradients[key], priority=-key)
            self._store.pull(key, self._weights[key], priority=-key)

    def weights(self) -> dict[str, list[Any]]:
        return {
            name: [executor.arg_dict[name] for executor in self._executors]
            for name in self._trainable
        }

    def _load(self, batch: list[DeviceBatch]) -> None:
        if batch is not self._loaded:
            for executor, share in zip(self._executors, batch):
                for name, array in zip(self._fed, share.inputs + share.labels):
                    array.copyto(executor.arg_dict[name])
            self._loaded = batch
