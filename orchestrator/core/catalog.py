"""The built-in models, each with its own input."""

IMAGE = "3x224x224"


def _each(pattern: str, parts: str, side: int = 224) -> dict[str, str]:
    return {pattern.format(part): f"3x{side}x{side}" for part in parts.split()}


# The zoo's networks that PyTorch has too, layer for layer.
SHARED = {
    **_each("resnet{}_v1", "18 34 50 101 152"),
    **_each("vgg{}", "11 13 16 19 11_bn 13_bn 16_bn 19_bn"),
    **_each("densenet{}", "121 161 169 201"),
    **_each("{}", "alexnet squeezenet1.0 squeezenet1.1"),
    **_each("{}", "inceptionv3", 299),
}
ZOO = {
    **SHARED,
    **_each("resnet{}", "18_v2 34_v2 50_v2 101_v2 152_v2"),
    **_each("mobilenet{}", "1.0 0.75 0.5 0.25 v2_1.0 v2_0.75 v2_0.5 v2_0.25"),
}
STUDIES = {"alexnet_small": IMAGE, "fcn8s": "3x320x240", "pool_dense": "1x28x28"}

TORCHVISION = {
    # These stride in another convolution than the zoo's v1.
    **_each("resnet{}", "50 101 152"),
    **_each("resnext{}", "50_32x4d 101_32x8d 101_64x4d"),
    **_each("wide_resnet{}_2", "50 101"),
    **_each("convnext_{}", "tiny small base large"),
    **{
        f"efficientnet_b{n}": f"3x{s}x{s}"
        for n, s in enumerate((224, 240, 288, 300, 380, 456, 528, 600))
    },
    **_each("efficientnet_v2_{}", "s", 384),
    **_each("efficientnet_v2_{}", "m l", 480),
    **_each("mnasnet{}", "0_5 0_75 1_0 1_3"),
    **_each("mobilenet_{}", "v2 v3_small v3_large"),
    **_each("regnet_x_{}", "400mf 800mf 1_6gf 3_2gf 8gf 16gf 32gf"),
    **_each("regnet_y_{}", "400mf 800mf 1_6gf 3_2gf 8gf 16gf 32gf 128gf"),
    **_each("shufflenet_v2_x{}", "0_5 1_0 1_5 2_0"),
    **_each("swin_{}", "t s b"),
    **_each("swin_v2_{}", "t s b", 256),
    **_each("vit_{}", "b_16 b_32 l_16 l_32 h_14"),
    **_each("{}", "googlenet maxvit_t"),
}
TORCHVISION_ALIASES = {"resnet18": "resnet18_v1", "resnet34": "resnet34_v1"}

# These take tokens, and have a sequence length instead.
DECODERS = {
    f"decoder_{size}": 1024 for size in ("tiny", "125m", "500m", "1b", "3b", "7b", "8b", "70b")
}
WIDE_DECODERS = DECODERS.keys() - {"decoder_tiny", "decoder_125m"}
TRANSFORMERS = {"bert_base": 128, **DECODERS}


INPUTS = ZOO | STUDIES | TORCHVISION
BUILT_IN = dict.fromkeys([*INPUTS, *TRANSFORMERS]).keys()
