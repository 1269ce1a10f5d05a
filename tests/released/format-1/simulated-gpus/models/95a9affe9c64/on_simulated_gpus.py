"""The delay model, with MXNet's GPU contexts mapped to the CPU, where no GPU is."""

import mxnet as mx
from delay import net

__all__ = ["net"]

mx.gpu = mx.cpu
mx.context.num_gpus = lambda: 8
