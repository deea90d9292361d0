"""Reads TFRecord files and TensorFlow Datasets."""
