"""Generators, discriminators, and the models that train a pair of them."""
