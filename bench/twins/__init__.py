"""Ingot's networks in PyTorch, written to be as fast as PyTorch can make them."""
