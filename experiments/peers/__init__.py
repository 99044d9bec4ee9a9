"""What the benchmark compares with: the recipes in PyTorch and faiss, written for speed.

`first_answer.py`, and all that it imports, leave out JAX and mroi_jax.
"""
