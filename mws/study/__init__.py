"""Gram matrices, targets and groups in; statistics out."""
