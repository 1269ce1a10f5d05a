name: failures
placement: each_kind
isolation: device
only:
  nodes: [worker-1]
  labels: {}
  gpus: null
expect: null
files: []
defaults:
  input: ['8']
benchmarks:
- model: ['small.py:dense', 'faulty.py:raises', 'faulty.py:too_big']
measure: {repeats: 2, max_repeats: 20, tolerance: 0.02, warmup: 1, steps: 5, sync: window,
  timeout: 600.0, budget: null, max_wait: 21600.0}
