# How many tokens a second an LLM server gives, within limits on latency.
name: serving
defaults:
  mode: serving
benchmarks:
  # vLLM with made-up weights of Llama 3.1 8B's shape, so nothing is downloaded. For another model,
  # write hf:ORG/NAME. With an slo and no levels, a search finds the highest load that meets it.
  - name: chat
    model: decoder_8b
    device: gpu
    dtype: best
    preset: chat
    slo: {ttft: 2s, tpot: 100ms}

  - name: summarising
    model: decoder_8b
    device: gpu
    dtype: best
    preset: summarising
    slo: {ttft: 5s, tpot: 100ms}

  # Any OpenAI-compatible server will do. This one runs on a laptop.
  - name: laptop
    model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
    server: transformers serve {model} --device cpu --dtype float32 --host {host} --port {port}
    requirements: ["transformers[serving]"]
    device: cpu
    input_tokens: 32
    output_tokens: 8
    concurrency: [1, 2]
    slo: {ttft: 5s, tpot: 1s}
measure:
  repeats: 3
