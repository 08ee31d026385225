"""What the adapters of PyTorch, TensorFlow and JAX share: clustering, fallback, reports and formulas."""
