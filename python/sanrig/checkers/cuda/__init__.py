"""NVIDIA's compute-sanitizer."""
