# Time per operator, and accuracy per epoch, of a small network that learns MNIST.
name: profile
benchmarks:
  - model: pool_dense
    mode: training
    profile: true
    dtype: tf32
    data: mnist
    batch_size: 100
    epochs: 10
    xavier_magnitude: 2.24
    learning_rate: 0.1
    momentum: 0.9
