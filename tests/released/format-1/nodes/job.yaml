name: nodes
placement: each_node
isolation: device
only:
  nodes: null
  labels: {}
  gpus: null
expect: null
files: []
defaults:
  input: ['8']
benchmarks:
- model: ['small.py:dense']
  mode: [training]
  nodes: [1, 2]
- model: ['small.py:dense']
  mode: [kvstore]
  nodes: [2]
- model: [all_reduce]
  engine: [torch]
  nodes: [2]
  message_size: [1048576]
measure: {repeats: 2, max_repeats: 20, tolerance: 0.02, warmup: 2, steps: 10, sync: window,
  timeout: 600.0, budget: null, max_wait: 21600.0}
