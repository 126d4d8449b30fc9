"""Connectomes and other square matrices, one for each example, whose edges are the inputs."""
