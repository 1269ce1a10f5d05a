# One network, forward and backward, in each of MXNet's API styles.
name: api-styles
benchmarks:
  - model: alexnet_small
    mode: forward_backward
    api: [executor, module, symbol_block, hybrid, imperative, block]
    static_alloc: false
    batch_size: 128
    dtype: tf32
measure:
  steps: 100
  timeout: 30m
