# Any program as a benchmark, with a figure from its output.
name: command
benchmarks:
  - mode: command
    command: python my_train.py --batch {batch}   # no shell reads it
    args: {batch: [64, 256]}
    metrics:
      speed: {pattern: '([\d.]+) samples/s', unit: samples/s}   # the last match counts
