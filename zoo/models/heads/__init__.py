"""Networks that turn a backbone's feature maps into predictions."""
