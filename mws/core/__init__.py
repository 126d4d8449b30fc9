"""Massive weight sharing (Lautrup et al. 1994) and pruning, as pure JAX functions.

Names and submodules load on first use, so that a saved model predicts without importing JAX. In shapes, p
is the number of training examples. `mws.core.gauss_newton` is a module; the Gauss-Newton matrix is
`mws.core.curvature.gauss_newton`.
"""

from typing import TYPE_CHECKING

from mws._lazy import lazy_exports

if TYPE_CHECKING:
    from mws.core import curvature
    from mws.core.adaptive import fit_adaptive_net
    from mws.core.arrays import center_metric
    from mws.core.capture import capture_inputs
    from mws.core.curvature import Blocks, gauss_newton_diagonal, hessian, hessian_diagonal
    from mws.core.elevation import (
        exact_p_value,
        exceeds_largest,
        leave_out,
        leave_out_truncated,
        p_value,
        place,
        place_truncated,
    )
    from mws.core.gauss_newton import dual_forward, fit_dual_net
    from mws.core.inflation import clipped_scale, left_out_coordinates, left_out_scale
    from mws.core.layer_hessian import LayerHessian, input_hessian
    from mws.core.layer_pruning import prune_layer, prune_model
    from mws.core.layouts import LayerInputs, Layout
    from mws.core.least_squares import levenberg_marquardt, solve_output_weights
    from mws.core.masks import (
        Pruned,
        apply_mask,
        count_alive,
        drop_disconnected,
        from_arrays,
        full_mask,
        to_arrays,
    )
    from mws.core.metric import center_columns, gram_metric
    from mws.core.network import (
        Network,
        drop_dead_units,
        forward,
        hidden_activations,
        init_network,
        input_importance,
    )
    from mws.core.objective import Objective, squared_error
    from mws.core.path import PruningCurve, PruningPath, pruning_path
    from mws.core.pls import pls_path
    from mws.core.position import Position
    from mws.core.pruning import (
        damage_saliency,
        lowest_scores,
        magnitude_pruning,
        optimal_brain_damage,
        optimal_brain_surgeon,
        surgeon_saliency,
    )
    from mws.core.recipe import fit_pruned, train_and_prune
    from mws.core.ridge import diagonalise, held_out_ridge, ridge_coefficients, tune_ridge
    from mws.core.sanger import sanger_step, train_sanger
    from mws.core.space import SignalSpace, signal_space
    from mws.core.spectrum import (
        Growth,
        Spectrum,
        add_example,
        carry_network,
        coordinates,
        decompose,
        eigen_images,
        from_gammas,
        project,
        to_gammas,
    )
    from mws.core.training import (
        Trained,
        keep_pruned,
        train,
        train_gammas,
        train_weights,
        weight_descent_gradient,
    )
    from mws.core.unit_pruning import Narrowed, remove_units
    from mws.core.wide import wide_metric

__all__ = [
    "Blocks",
    "Growth",
    "LayerHessian",
    "LayerInputs",
    "Layout",
    "Narrowed",
    "Network",
    "Objective",
    "Position",
    "Pruned",
    "PruningCurve",
    "PruningPath",
    "SignalSpace",
    "Spectrum",
    "Trained",
    "add_example",
    "apply_mask",
    "capture_inputs",
    "carry_network",
    "center_columns",
    "center_metric",
    "clipped_scale",
    "coordinates",
    "count_alive",
    "curvature",
    "damage_saliency",
    "decompose",
    "diagonalise",
    "drop_dead_units",
    "drop_disconnected",
    "dual_forward",
    "eigen_images",
    "exact_p_value",
    "exceeds_largest",
    "fit_adaptive_net",
    "fit_dual_net",
    "fit_pruned",
    "forward",
    "from_arrays",
    "from_gammas",
    "full_mask",
    "gauss_newton_diagonal",
    "gram_metric",
    "held_out_ridge",
    "hessian",
    "hessian_diagonal",
    "hidden_activations",
    "init_network",
    "input_hessian",
    "input_importance",
    "keep_pruned",
    "leave_out",
    "leave_out_truncated",
    "left_out_coordinates",
    "left_out_scale",
    "levenberg_marquardt",
    "lowest_scores",
    "magnitude_pruning",
    "optimal_brain_damage",
    "optimal_brain_surgeon",
    "p_value",
    "place",
    "place_truncated",
    "pls_path",
    "project",
    "prune_layer",
    "prune_model",
    "pruning_path",
    "remove_units",
    "ridge_coefficients",
    "sanger_step",
    "signal_space",
    "solve_output_weights",
    "squared_error",
    "surgeon_saliency",
    "to_arrays",
    "to_gammas",
    "train",
    "train_and_prune",
    "train_gammas",
    "train_sanger",
    "train_weights",
    "tune_ridge",
    "weight_descent_gradient",
    "wide_metric",
]
__getattr__, __dir__ = lazy_exports(__name__)
