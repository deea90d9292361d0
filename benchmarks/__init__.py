"""Speed and memory. Run each with `python -m benchmarks.<name>` on a quiet machine."""
