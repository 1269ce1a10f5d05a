# What static_alloc and static_shape gain, in seconds per epoch of ResNet-50 on MNIST.
name: hybridize
benchmarks:
  - model: resnet50_v2
    classes: 10
    # weights: resnet50_v2.params   # to start from pretrained weights; the head stays new
    mode: training
    static_alloc: [true, false]
    static_shape: [true, false]
    dtype: tf32
    data: mnist
    input: 3x28x28
    scale_pixels: false
    batch_size: 128
    epochs: 3
    learning_rate: 0.1
measure:
  sync: step
  timeout: 2h
