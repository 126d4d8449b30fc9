"""Massive weight sharing (Lautrup et al. 1994) as pure JAX functions."""
