"""Published weights: their catalogue, their download, and their conversion to our layers."""
