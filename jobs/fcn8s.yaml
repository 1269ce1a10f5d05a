# FCN-8s segmentation through the Module API, in ms per frame.
name: fcn8s
benchmarks:
  - model: fcn8s
    api: module
    input: 3x320x240
    batch_size: 16
    dtype: tf32
measure:
  warmup: 8    # 128 frames
  steps: 64    # 1,024 frames
  timeout: 1h
