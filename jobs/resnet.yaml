# ResNet-50 over batch sizes and 1 to 8 GPUs, and a small ResNet that any CPU can run.
name: resnet
defaults:
  engine: auto   # MXNet where it runs, and elsewhere the same network in PyTorch
  mode: [inference, training]
benchmarks:
  - model: resnet50_v1
    device: gpu
    batch_size: [32, 64, 128]
    device_count: [1, 2, 4, 8]

  # Two CPU contexts sum their gradients through a real kvstore, as two GPUs would.
  - model: resnet18_v1
    device: cpu
    batch_size: 2
    device_count: [1, 2]
    kvstore: local
    exclude: [{mode: inference, device_count: 2}]
    measure: {max_repeats: 5, warmup: 5}
