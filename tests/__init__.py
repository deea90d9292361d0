"""A regular package, so that it wins over the `tests` that torch-fidelity installs."""
