"""Turns the replicas' gradients into one update of the weights."""
