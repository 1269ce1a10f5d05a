"""PyTorch models in the ways that people write them. Each checks what it is given."""

import collections
import random
import types

import torch
from torch import nn
from torch.nn import functional


class Outputs(nn.Linear):
    def __init__(self, kind):
        super().__init__(8, 4)
        self.kind, self.side = kind, nn.Linear(8, 1)

    def forward(self, x):
        y, side = super().forward(x), self.side(x)
        if self.training and y.requires_grad:
            y.register_hook(lambda grad: self.check(grad))
        return {
            "object": types.SimpleNamespace(inner=[{"scores": y}, None], name="text"),
            "distribution": torch.distributions.Normal(y, 1.0),
            "named loss": {"logits": y, "side": side, "loss": y.sum(1)},
            "one loss": (y, y.sum().reshape(1)),
            "infinite loss": (y, y.sum() - torch.inf),
            "penalty": (y, side.square().mean()),
            "nothing": "text",
        }[self.kind]

    def check(self, grad):
        """Only its own loss gives every value one gradient."""
        assert bool((grad == grad[0, 0]).all()) or self.kind not in ("named loss", "one loss")


class PenaltyOnly(Outputs):
    """Its main output must be trained too, though it returns a scalar."""

    def __init__(self):
        super().__init__("penalty")
        self.first, self.steps = self.weight.detach().clone(), 0

    def forward(self, x):
        self.steps += 1
        assert self.steps < 3 or not self.weight.equal(self.first), "the main weights never moved"
        return super().forward(x)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(8, 4)

    def forward(self, x, state):
        return self.cell(x, state)


class TakesAnything(nn.Linear):
    def __init__(self):
        super().__init__(8, 4)

    def forward(self, x, other=None, **more):
        assert other is None
        return super().forward(x) * more["scale"]


class ById(nn.Embedding):
    def __init__(self):
        super().__init__(3, 4)


class Overrides(nn.Linear):
    def __init__(self):
        super().__init__(8, 4)

    def train(self, loader, epochs):
        raise AssertionError("this is a training loop")

    def eval(self, loader):
        raise AssertionError("this is an evaluation")

    def to(self, device):
        raise AssertionError("it takes no dtype")

    def parameters(self):
        return [{"params": [self.weight]}]


class Freezes(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(8, 4), nn.BatchNorm1d(4))

    def train(self, mode=True):
        super().train(mode)
        self[1].eval()

    def forward(self, x):
        assert not (self.training and self[1].training)
        return super().forward(x)


class Mixed(nn.Module):
    """Has tensors that no precision or layout applies to."""

    def __init__(self):
        super().__init__()
        self.image, self.video = nn.Conv2d(3, 4, 3), nn.Conv3d(1, 1, 1)
        self.position = nn.Parameter(torch.zeros(1, 4, 2, 2))
        self.register_buffer("rotation", torch.polar(torch.ones(4), torch.ones(4)))
        self.register_buffer("index", torch.arange(4))
        self.scale = torch.ones(1, 4, 1, 1)

    def forward(self, x):
        assert self.rotation.imag.any()
        assert self.index.dtype == torch.int64
        assert self.image.weight.is_contiguous(memory_format=torch.channels_last)
        y = self.image(x) * self.scale + self.position.view(-1).sum()
        return self.video(y[:, None]).flatten(1)


class SkipsALayer(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.extra, self.steps = nn.Linear(8, 8), 0

    def forward(self, x):
        self.steps += 1
        y = super().forward(x)
        return y if self.steps == 2 else self.extra(y)


def skips_and_says_so():
    return {"model": SkipsALayer(), "find_unused_parameters": True}


def exported_with_keywords():
    return torch.export.export(Recurrent(), (torch.zeros(2, 8),), {"state": torch.zeros(2, 4)})


def lazy():
    return nn.Sequential(nn.LazyConv2d(2, 3), nn.Flatten(), nn.LazyLinear(2))


def mask_rcnn():
    from torchvision.models.detection import MaskRCNN
    from torchvision.models.detection.rpn import AnchorGenerator

    backbone = nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    anchors = AnchorGenerator(((16,),), ((1.0,),))
    return MaskRCNN(backbone, 2, min_size=32, max_size=32, rpn_anchor_generator=anchors)


def own(parts):
    model, calls = nn.Linear(8, 4), collections.Counter()

    def loss(outputs, batch):
        return functional.cross_entropy(outputs, batch[1])

    def step(model, batch, optimizer):
        assert isinstance(optimizer, torch.optim.Adagrad)
        optimizer.zero_grad()
        calls["step"] += 1
        loss(model(batch[0]), batch).backward()
        optimizer.step()

    every = {
        "batch": lambda size: (torch.randn(size, 8), torch.randint(4, (size,))),
        "example": (torch.randn(3, 8), torch.tensor([0, 1, 2])),
        "fixed": lambda size: (torch.randn(7, 8), torch.randint(4, (7,))),
        "loss": loss,
        "optimizer": torch.optim.Adagrad,
        "step": step,
        "los": loss,
    }
    keys = {"example": "batch", "fixed": "batch"}
    return {"model": model, **{keys.get(part, part): every[part] for part in parts}}


def sequence_first():
    return {"model": nn.LSTM(4, 4), "batch": torch.randn(35, 3, 4)}


def with_a_loss_layer():
    loss = nn.CrossEntropyLoss(torch.ones(4))
    return {
        "model": nn.Linear(8, 4),
        "batch": (torch.randn(2, 8), torch.tensor([0, 1])),
        "loss": loss,
    }


class ByToken(nn.Embedding):
    def __init__(self):
        super().__init__(100, 7)

    def forward(self, tokens):
        scores = super().forward(tokens)
        if scores.requires_grad:
            scores.register_hook(self.check)
        return scores

    def check(self, grad):
        """Cross-entropy's gradient sums to zero over the classes."""
        assert grad.sum(-1).abs().max() < 1e-6


class Broken(nn.Linear):
    def __init__(self, how):
        super().__init__(8, 4)
        self.how = how

    def forward(self, x):
        if self.how == "import":
            import no_such_package  # noqa: F401
        if self.how == "shape":
            return super().forward(x[:, :3])
        assert random.random() > 1, "no licence"
        return x


class Tied(nn.Module):
    """Its weights must be those of the checkpoints below."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
        self.second.weight = self.first.weight

    def forward(self, x):
        assert (self.first.weight == 0.5).all()
        return self.second(self.first(x))
