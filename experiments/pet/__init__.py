"""Reproduces Lautrup et al. (1994): `python -m experiments.pet`."""
