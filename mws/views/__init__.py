"""Preprocessings of the inputs, each of which gives a Gram matrix."""
