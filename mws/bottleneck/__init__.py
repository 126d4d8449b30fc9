"""Distributed bottlenecks (Kruschke 1989) as penalties, optax transformations and diagnostics."""

from mws.bottleneck.basis import VirtualBasis, effective_rank, energy_rank, energy_shares, virtual_basis
from mws.bottleneck.compression import CompressedModel, Compression, compress, fold_dead_units
from mws.bottleneck.covariance import (
    add_covariance_penalty,
    add_literal_covariance,
    covariance_cost,
    covariance_gradient,
    covariance_penalty,
    lateral_shift,
)
from mws.bottleneck.damage import deletion_errors, noise_error
from mws.bottleneck.decay import mean_cost, mean_gradient, nuclear_norm, variance_cost, variance_gradient
from mws.bottleneck.diagnostics import VERDICTS, Diagnosis, active_units, diagnose, unit_clusters
from mws.bottleneck.divergence import DivergenceError, has_diverged, raise_if_diverged
from mws.bottleneck.factoring import Factored, factor_model
from mws.bottleneck.gain import compete, compete_for_gain, gain_penalty
from mws.bottleneck.hebbian import add_hebbian_rule
from mws.bottleneck.layers import select_layers, total_penalty
from mws.bottleneck.recipe import fit_bottleneck
from mws.bottleneck.shepard import (
    add_literal_shepard,
    add_shepard_penalty,
    recentre_and_rescale,
    shepard_cost,
    shepard_gradient,
    shepard_penalty,
)
from mws.bottleneck.transform import add_penalty, ramp, recentre

__all__ = [
    "VERDICTS",
    "CompressedModel",
    "Compression",
    "Diagnosis",
    "DivergenceError",
    "Factored",
    "VirtualBasis",
    "active_units",
    "add_covariance_penalty",
    "add_hebbian_rule",
    "add_literal_covariance",
    "add_literal_shepard",
    "add_penalty",
    "add_shepard_penalty",
    "compete",
    "compete_for_gain",
    "compress",
    "covariance_cost",
    "covariance_gradient",
    "covariance_penalty",
    "deletion_errors",
    "diagnose",
    "effective_rank",
    "energy_rank",
    "energy_shares",
    "factor_model",
    "fit_bottleneck",
    "fold_dead_units",
    "gain_penalty",
    "has_diverged",
    "lateral_shift",
    "mean_cost",
    "mean_gradient",
    "noise_error",
    "nuclear_norm",
    "raise_if_diverged",
    "ramp",
    "recentre",
    "recentre_and_rescale",
    "select_layers",
    "shepard_cost",
    "shepard_gradient",
    "shepard_penalty",
    "total_penalty",
    "unit_clusters",
    "variance_cost",
    "variance_gradient",
    "virtual_basis",
]
