"""x"""
from mws.bottleneck.basis import virtual_basis
