name: first-sweep
benchmarks:
  - model: resnet50_v1
    device: gpu
    mode: [inference, training]
    batch_size: 64
    device_count: [1, all]
