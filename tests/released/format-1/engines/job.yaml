name: engines
placement: each_kind
isolation: device
only:
  nodes: [worker-1]
  labels: {}
  gpus: null
expect: null
files: []
defaults:
  batch_size: [4]
  input: ['8']
benchmarks:
- model: ['delay.py:net']
  args:
  - ms: [5]
  mode: [inference, training]
- model: ['for_torch.py:net']
  args:
  - ms: [5]
  engine: [torch]
  measure: {repeats: 3}
- model: [decoder_tiny]
  engine: [torch]
  mode: [decode]
  sequence_length: [16]
  measure: {repeats: 2}
- model: ['small.py:dense']
  dtype: [float16]
measure: {repeats: auto, max_repeats: 8, tolerance: 0.02, warmup: 2, steps: 20, sync: window,
  timeout: 600.0, budget: null, max_wait: 21600.0}
