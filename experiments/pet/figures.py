"""Figures 1 to 5 of Lautrup et al., and the spread over seeds."""

import numpy as np
from matplotlib.figure import Figure

from experiments.pet.protocol import Split, at_selected
from mws.core.network import Network
from mws.core.path import PruningPath
from mws.study.variance import VariancePartition


def predictions(y: np.ndarray, predicted: np.ndarray, split: Split, target: str) -> Figure:
    """Figure 1: the pruned net's output against the target."""
    figure = Figure((10, 3.6), layout="constrained")
    for axes, name, rows in zip(
        figure.subplots(1, 3, sharex=True, sharey=True), split._fields, split, strict=True
    ):
        error = np.mean((predicted - y)[rows] ** 2) / y[split.training].var()
        axes.axline((y.mean(), y.mean()), slope=1, color="0.7", linewidth=1)
        axes.plot(y[rows], predicted[rows], "o", alpha=0.7)
        axes.set_title(f"{name.capitalize()} ({rows.sum()}): MSE / variance {error:.2f}", fontsize=11)
        axes.set_xlabel(target, parse_math=False)
    figure.axes[0].set_ylabel("Network output")
    return figure


def pruning_run(path: PruningPath) -> Figure:
    """Figure 2: errors along the path, and the optimum on each held-out half."""
    figure = Figure((7, 4.2), layout="constrained")
    axes, sizes = figure.subplots(), path.curve.parameters
    axes.plot(sizes, path.curve.training_error, color="black", label="Training")
    for name, errors, color in (
        ("Validation", path.curve.validation_error, "C0"),
        ("Test", path.records.test_error, "C1"),
    ):
        best = int(sizes[last_minimum(np.asarray(errors))])
        axes.plot(sizes, errors, "--", color=color, label=f"{name}: least at {best} parameters")
        axes.axvline(best, color=color, linestyle=":")
    axes.set(xlabel="Parameters", ylabel="MSE / variance", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=3, fontsize=9)
    return figure


def last_minimum(errors: np.ndarray) -> np.ndarray:
    """Returns the round with the least error; in a tie, the later and so the smaller net."""
    return errors.shape[-1] - 1 - np.argmin(errors[..., ::-1], axis=-1)


def pruned_net(network: Network, parameters: int) -> Figure:
    """Figure 3: the surviving connections. Solid lines excite, broken lines inhibit, and width is size."""
    figure = Figure((11, 4.2), layout="constrained")
    axes = figure.subplots()
    hidden, output = np.asarray(network.hidden_weights), np.asarray(network.output_weights[0])
    inputs = np.arange(1, hidden.shape[1] + 1)
    units = np.linspace(0, len(inputs) + 1, len(hidden) + 2)[1:-1]
    edges = [
        ((inputs[k], units[j]), (0, 1), hidden[j, k] / np.abs(hidden).max()) for j, k in np.argwhere(hidden)
    ]
    edges += [
        ((units[j], units.mean()), (1, 2), output[j] / np.abs(output).max()) for j in np.flatnonzero(output)
    ]
    for across, up, weight in edges:
        axes.plot(across, up, "C0-" if weight > 0 else "C3--", linewidth=0.4 + 3 * abs(weight), zorder=1)
    layers = (
        (inputs, hidden.any(axis=0), 50),
        (units, output != 0, 350),
        (np.array([units.mean()]), np.array([True]), 350),
    )
    for height, (places, alive, size) in enumerate(layers):
        axes.scatter(
            places, np.full(len(places), height), size, np.where(alive, "0.2", "white"), edgecolors="0.2"
        )
    axes.set_xticks(inputs, map(str, inputs), fontsize=7)
    axes.set_yticks(range(3), ["Inputs", "Hidden", "Output"])
    axes.set(xlabel="Principal component", ylim=(-0.1, 2.15), frame_on=False)
    axes.set_title(f"{parameters} parameters. Solid: positive; broken: negative; hollow: discarded")
    return figure


def variation(partition: VariancePartition, target: str) -> Figure:
    """Figure 4: the first 13 components' variation, and its shares."""
    figure = Figure((10, 4), layout="constrained")
    absolute, shares = figure.subplots(1, 2)
    total = partition.total[:13]
    components = np.arange(1, len(total) + 1)
    absolute.plot(components, total / partition.total.sum(), "kx-", label="Total")
    parts = (
        ("Between groups", partition.group, "o-"),
        ("Target", partition.level, "+-"),
        ("Residual", partition.residual, "*-"),
    )
    for name, part, style in parts:
        absolute.plot(components, part[:13] / partition.total.sum(), style, label=name, fillstyle="none")
        shares.plot(components, part[:13] / total, style, fillstyle="none")
    shares.axhline(partition.level_chance, color="C1", linestyle=":", label="Target's share of pure noise")
    for axes, label in ((absolute, "Share of all variation"), (shares, "Share of the component")):
        axes.set(xlabel="Principal component", ylabel=label, xticks=components)
    figure.legend(loc="outside lower center", ncols=5)
    figure.suptitle(f"Target: {target}", parse_math=False)
    return figure


def elevations(angles: dict[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Figure 5: left-out training elevations above and held-out ones below, for each convention."""
    figure = Figure((10, 5), layout="constrained")
    for column, (name, pair) in zip(
        figure.subplots(2, len(angles), sharex="col").T, angles.items(), strict=True
    ):
        bins = np.linspace(0, 1.1 * np.concatenate(pair).max(), 40)
        for axes, values, rows in zip(column, pair, ("training, left out", "held out"), strict=True):
            counts, _ = np.histogram(values, bins)
            axes.stairs(100 * counts / counts.max(), bins, fill=True)
            axes.axvline(pair[0].max(), color="C3", linestyle=":", label="Largest in training")
            axes.set(title=f"{name.capitalize()}: {rows}", ylabel="Percent of maximum")
        column[1].set_xlabel("Elevation (radians)")
    figure.axes[0].legend(loc="upper left")
    return figure


def spread(paths: PruningPath, top_inputs: np.ndarray) -> Figure:
    """How the results vary with the split and the initial weights."""
    figure = Figure((11, 3.7), layout="constrained")
    errors, sizes, inputs = figure.subplots(1, 3)
    errors.axline((0, 0), slope=1, color="0.7", linewidth=1)
    errors.plot(paths.records.test_error[:, 0], at_selected(paths.records.test_error, paths), "o", alpha=0.7)
    errors.set(xlabel="Test MSE / variance, unpruned", ylabel="Pruned and selected")
    sizes.hist(at_selected(paths.curve.parameters, paths), bins=15, range=(0, paths.curve.parameters.max()))
    sizes.set(xlabel="Parameters of the selected net", ylabel="Seeds")
    inputs.bar(*np.unique(top_inputs, return_counts=True))
    inputs.set(xlabel="Most important component", ylabel="Seeds", xlim=(0, max(13, top_inputs.max()) + 1))
    return figure
