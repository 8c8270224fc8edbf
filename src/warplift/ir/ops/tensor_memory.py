"""Tensor memory, and the products that work in it."""
