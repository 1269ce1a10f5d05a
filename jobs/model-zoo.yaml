# The 34 vision models of Gluon's zoo, in inference and training, through Module and Gluon.
name: model-zoo
benchmarks:
  - model: [
      alexnet, inceptionv3, squeezenet1.0, squeezenet1.1,
      densenet121, densenet161, densenet169, densenet201,
      mobilenet0.25, mobilenet0.5, mobilenet0.75, mobilenet1.0,
      mobilenetv2_0.25, mobilenetv2_0.5, mobilenetv2_0.75, mobilenetv2_1.0,
      resnet18_v1, resnet34_v1, resnet50_v1, resnet101_v1, resnet152_v1,
      resnet18_v2, resnet34_v2, resnet50_v2, resnet101_v2, resnet152_v2,
      vgg11, vgg13, vgg16, vgg19, vgg11_bn, vgg13_bn, vgg16_bn, vgg19_bn,
    ]
    mode: [inference, training]
    api: [module, hybrid]
    global_batch_size: [1, 32, 64, 128, 256]
    dtype: tf32
measure:
  sync: step
