# A model from Hugging Face, by its id. Its weights are random, so only its config is downloaded.
name: hugging-face
# secrets: [HF_TOKEN]               # for a gated or private model
benchmarks:
  - model: hf:distilbert/distilgpt2 # or hf:./folder
    mode: [training, prefill, decode]
    sequence_length: 128
    batch_size: 4
    # pretrained: true              # real weights
