"""Passes over the inputs, block by block, on whatever devices there are."""
