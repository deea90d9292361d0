"""Tensor functions on boxes: anchors, matching, NMS and RoIAlign."""
