"""TensorFlow kernels that are tuned for a CPU. A test holds each to the portable form."""
