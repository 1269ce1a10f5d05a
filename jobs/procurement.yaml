# A balanced suite for a purchase decision, for every GPU from the T4 to Blackwell, in an hour.
name: procurement
isolation: node
defaults:
  engine: torch
  device: gpu
  device_count: [1, all]
  memory_layout: channels_last
benchmarks:
  # Training in mixed precision. The smaller batches fit in 16 GB.
  - {model: resnet50, mode: training, dtype: amp, momentum: 0.9, batch_size: [128, 256]}
  - {model: bert_base, mode: training, dtype: amp, optimizer: adam, learning_rate: 0.0001,
     sequence_length: 512, batch_size: [16, 64]}

  # Serving in float16. A node's GPUs serve side by side, so one GPU tells what all would do.
  - {model: [resnet50, vit_b_16], mode: inference, dtype: float16, device_count: 1, batch_size: 256}
  - {model: decoder_1b, mode: prefill, dtype: float16, device_count: 1, batch_size: 8}

  # Memory size and bandwidth. A card that cannot hold a batch shows it as out of memory.
  - {model: decoder_7b, mode: decode, dtype: float16, device_count: 1, batch_size: [1, 16, 64]}
measure:
  max_repeats: 8
  budget: 55m
  timeout: 5m
