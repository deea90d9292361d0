"""One file for each `--mode` that does not train."""
