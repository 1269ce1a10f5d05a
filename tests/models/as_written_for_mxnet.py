"""Gluon blocks and Symbols in the ways that people write them."""

import mxnet as mx
from mxnet import gluon


class Ranker(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.words, self.out = gluon.nn.Embedding(100, 4), gluon.nn.Dense(2)

    def hybrid_forward(self, F, tokens, past=None, features=None):
        assert past is None
        return self.out(F.concat(F.mean(self.words(tokens), axis=1), features))


class WithLoss(gluon.HybridBlock):
    def __init__(self, as_dict=False):
        super().__init__()
        self.out, self.loss = gluon.nn.Dense(4), gluon.loss.SoftmaxCrossEntropyLoss()
        self.as_dict = as_dict

    def hybrid_forward(self, F, x, label):
        scores = self.out(x)
        loss = self.loss(scores, label)
        # Any loss on this one would not be finite.
        poisoned = F.log(scores - F.BlockGrad(scores) + 1e-38) * 1e36
        return {"scores": scores, "loss": loss, "none": None} if self.as_dict else (poisoned, loss)


def with_a_label():
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4)
    return mx.sym.MakeLoss(mx.sym.square(scores - mx.sym.var("wanted")))


def own(whole):
    net, loss = gluon.nn.Dense(4), gluon.loss.SoftmaxCrossEntropyLoss()

    def step(net, batch, trainer):
        assert isinstance(trainer.optimizer, mx.optimizer.AdaGrad)
        with mx.autograd.record():
            value = loss(net(batch[0]), batch[1])
        value.backward()
        trainer.step(len(value))

    parts = {"step": step} if whole else {"loss": lambda outputs, batch: loss(outputs, batch[1])}
    return {
        "model": net,
        "batch": (mx.nd.ones((3, 8)), mx.nd.ones(3)),
        "optimizer": "adagrad",
        **parts,
    }
