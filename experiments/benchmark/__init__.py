"""mroi_jax beside PyTorch and faiss. docs/benchmarks.md has the method."""
