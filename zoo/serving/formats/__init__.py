"""The formats of export. Each module has a `MARKER` file, `write`, and `load` for its runtime."""
