"""Writes and draws a result. It computes no statistics."""
