"""The loop behind `fit` and `evaluate`, and the batches that it runs on."""
