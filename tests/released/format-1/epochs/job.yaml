name: epochs
placement: each_kind
isolation: device
only:
  nodes: [worker-1]
  labels: {}
  gpus: null
expect: null
files: []
benchmarks:
- model: [pool_dense]
  mode: [training]
  batch_size: [20]
  learning_rate: [0.1]
  data: [stripes]
  epochs: [2]
measure: {repeats: 2, max_repeats: 20, tolerance: 0.02, warmup: 1, steps: auto, sync: window,
  timeout: 600.0, budget: null, max_wait: 21600.0}
