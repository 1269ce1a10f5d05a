name: interrupted
placement: each_kind
isolation: device
only:
  nodes: [worker-1]
  labels: {}
  gpus: null
expect: null
files: []
benchmarks:
- model: ['delay.py:net']
  args:
  - ms: [20]
  batch_size: [4]
  input: ['8']
measure: {repeats: 8, max_repeats: 20, tolerance: 0.02, warmup: 1, steps: 100, sync: window,
  timeout: 600.0, budget: null, max_wait: 21600.0}
