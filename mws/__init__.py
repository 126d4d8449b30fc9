"""Learning from few examples with very many correlated inputs."""

from mws.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError"]
