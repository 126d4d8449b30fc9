"""What the examples look like in the signal space, and what the model is made of."""

import numpy as np

from mws.committee.member import Member
from mws.committee.net import Net, Pruning
from mws.data.messages import counted
from mws.report.axes import bar_chart, beside, name_axis, number_axis
from mws.report.chart import Axis, Boxes, Chart, Dots, Lines, Panels, Table
from mws.report.colours import BLUE, GREEN, GREY, INK, ORANGE, RED
from mws.study.analysis import Analysis
from mws.views.view import View

_MOST_MEMBERS, _MOST_SUSPECTS = 12, 20


def variance_panels(result: Analysis) -> Panels:
    shares, parts = 100 * result.components.variance_shares, result.components.partition
    rows = np.arange(len(shares))
    x = name_axis("principal component", [str(row + 1) for row in rows], downwards=False)
    caption = f"These {len(rows)} components hold {shares.sum():.0f}% of the inputs' variance."
    y = number_axis("% of all variance", 0, 1.05 * shares, margin=0)
    variance = Chart(
        "Variance", caption, x, y, [Boxes(rows - 0.38, rows + 0.38, 0, shares, GREY)], height=200
    )

    factors = [(parts.level, ORANGE, result.data.target_names[0], parts.level_chance)]
    caption = "How much of each component goes with the target's classes or levels"
    if result.plan.grouped:
        factors.insert(0, (parts.group, BLUE, result.data.group_name or "group", parts.group_chance))
        caption += ", and with the groups"
        if (parts.shared > 0.01 * parts.total).any():
            factors.append((np.maximum(parts.shared, 0), GREEN, "either", 0))
    marks: list[Boxes | Lines] = []
    for index, (squares, colour, label, chance) in enumerate(factors):
        left = rows - 0.4 + 0.8 * index / len(factors)
        marks.append(Boxes(left, left + 0.8 / len(factors), 0, 100 * squares / parts.total, colour, label))
        if chance:
            marks.append(Lines([x.start, x.end], 100 * chance, colour, width=1, dashed=True))
    y = number_axis("% of the component", 0, 100, margin=0)
    caption += ". Dashes show what noise would give."
    return {"variance": variance, "partition": Chart("Variance partition", caption, x, y, marks, height=200)}


def elevation_panels(result: Analysis) -> Panels:
    components, ids = result.components, result.data.ids
    distance, degrees, suspects = components.distance, np.degrees(components.elevation), components.suspects
    x = number_axis("distance, in the inputs' units", distance, 0)
    marks = [Dots(distance, degrees, opacity=0.6)]
    caption = "Each example's distance from, and angle to, the space that all the others span."
    if len(suspects):
        marks.append(Dots(distance[suspects], degrees[suspects], RED, "suspect", 9))
    else:
        caption += " None stands out."
    y = number_axis("elevation, degrees", degrees, 0, margin=0.08)
    texts = [beside(x, distance[row], degrees[row], ids[row], RED) for row in suspects[:1]]
    panels: Panels = {"elevations": Chart("Elevations", caption, x, y, marks, texts, 200)}
    if len(suspects):
        rows = [
            [ids[row], f"{distance[row] / np.median(distance):.2g} ×", f"{degrees[row]:.1f}°"]
            for row in suspects[:_MOST_SUSPECTS]
        ]
        caption = "These lie much further out than the median example. They were not removed: look at them."
        caption += " The map 'residuals' shows what is unusual in them."
        if len(suspects) > len(rows):
            caption += f" summary.json lists all {len(suspects):,}."
        panels["suspects"] = Table("Suspect examples", caption, ["Example", "Distance", "Elevation"], rows)
    return panels


def committee_panels(result: Analysis) -> Panels:
    ensemble, lineup = result.model.ensemble, result.plan.lineup
    voters, weights = zip(*ensemble.blended[:_MOST_MEMBERS], strict=True)
    caption = (
        f"The final model blends {len(ensemble.blended)} of {counted(len(ensemble.tried), 'trained net')}."
    )
    if len(voters) < len(ensemble.blended):
        caption += f" These are the {len(voters)} with most weight."
    pairs = [(voter.kind, ensemble.views[voter.view].name) for voter in voters]
    used = {name for pair in pairs for name in pair}
    records: list[Member | View] = [*lineup.members, *lineup.views]
    rows = [[each.name, each.description] for each in records if each.name in used]
    shares = 100 * np.mean(weights, axis=1)
    panels: Panels = {
        "committee": bar_chart(
            "Members", caption, "% of the blend", [" · ".join(p) for p in pairs], shares, BLUE
        ),
        "terms": Table("Nets and preprocessings", "", [], rows, numeric=False),
    }
    if net := next((voter.net for voter in voters if voter.net.pruning), None):
        assert net.pruning is not None
        panels |= {"pruning": _pruning_curve(net.pruning), "network": _net_diagram(net)}
    return panels


def _pruning_curve(pruning: Pruning) -> Chart:
    counts, errors, chosen = pruning.parameters, pruning.validation_error, [pruning.selected]
    marks: list[Lines | Dots] = [
        Lines(counts, pruning.training_error, GREY, "training"),
        Lines(counts, errors, BLUE, "validation", 2),
        Dots(counts[chosen], errors[chosen], ORANGE, "chosen", size=11),
    ]
    caption = (
        f"The net was pruned from {counts[0]:.0f} parameters to {counts[pruning.selected]:.0f}. The "
        "validation error chose that size, so it is no estimate of the error on new examples."
    )
    y = number_axis("squared error, standardised", 0, errors, pruning.training_error)
    return Chart("Pruning curve", caption, number_axis("parameters", counts, whole=True), y, marks)


def _net_diagram(net: Net) -> Chart:
    assert net.pruning is not None and net.hidden is not None
    incoming, outgoing = net.pruning.hidden_weights * net.pruning.spread, net.hidden.output_weights.T
    alive = outgoing.any(axis=1)
    incoming, outgoing = incoming[alive], outgoing[alive]
    used = np.flatnonzero(incoming.any(axis=0))
    places = [(np.arange(count) + 0.5) / max(count, 1) for count in (len(used), *outgoing.shape)]
    marks: list[Lines | Dots] = []
    for layer, weights in enumerate((incoming[:, used].T, outgoing)):
        widths = np.ceil(8 * weights / np.abs(weights).max(initial=1e-30) - (weights < 0))
        for width in np.unique(widths[weights != 0]):
            lower, upper = np.nonzero((widths == width) & (weights != 0))
            ends = np.column_stack([places[layer][lower], places[layer + 1][upper]])
            marks.append(Lines(ends, [layer, layer + 1], RED if width > 0 else BLUE, width=abs(width) / 2))
    marks += [
        Dots(row, np.full(len(row), layer), INK, size=float(np.clip(200 / max(len(row), 1), 4, 14)))
        for layer, row in enumerate(places)
    ]
    ticks = [(place, str(component + 1)) for place, component in zip(places[0], used, strict=True)]
    x = Axis("principal component", 0, 1, ticks[:: 1 + len(ticks) // 13])
    y = Axis("", -0.1, 2.1, list(enumerate(("inputs", "hidden", "outputs"))))
    caption = "The weights that are left: red if positive, blue if negative, and thicker if they matter more."
    return Chart("The pruned net", caption, x, y, marks)
