"""The checks that need a GPU. bench/gpu_checks.py runs them."""
