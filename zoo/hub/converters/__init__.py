"""Maps the tensors of a published checkpoint to the variables of a Keras model."""
