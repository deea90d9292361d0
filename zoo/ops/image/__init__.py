"""Tensor functions on images and label maps."""
