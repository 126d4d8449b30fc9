"""Small studies of every kind. Most have one shape, so that they share compiled programs."""

import dataclasses
import functools

import numpy as np
import pytest

import mws
from mws.committee.net import Net, Pruning
from mws.core.network import Network
from mws.data.arrays import from_arrays
from mws.data.layout import Layout

EXAMPLES, INPUTS, PLANTED, ODD = 30, 120, 47, 4
HOSTILE = ["<script>alert(1)</script>", "=1+1", "$a_{$", '"><b onclick=x>', "基因", "{{ 7 * 7 }}"]
FLIPPED = np.array([[0, -2, 0, 10], [3, 0, 0, -20], [0, 0, 4, 0], [0, 0, 0, 1.0]])
LAYOUTS = {
    "unnamed": Layout("table", INPUTS),
    "genes": Layout("table", INPUTS, names=np.array([f"gene{k}" for k in range(INPUTS)])),
    "spectrum": Layout(
        "table", INPUTS, names=np.arange(1140, 900, -2).astype(str), axis=np.arange(1140.0, 900, -2)
    ),
    "volume": Layout("volume", INPUTS, shape=(4, 5, 6), affine=FLIPPED),
    "slice": Layout("volume", INPUTS, shape=(1, 12, 12), affine=np.eye(4), kept=np.arange(144) >= 24),
    "plane": Layout("volume", INPUTS, shape=(10, 12), affine=np.diag([1.0, 1, 0, 1])),
    "surface": Layout("surface", INPUTS, shape=(INPUTS,)),
}


def _with_net(result, method):
    """Puts a known net in the model: compiling the recipes would take longer than all of these tests."""
    gammas = np.random.default_rng(0).normal(size=(3, EXAMPLES))
    hidden = Network(gammas, np.zeros(3), np.array([[1.0, 0, -2]]), np.zeros(1))
    weights, errors = np.array([[1, 0, -0.01, 0], [0, 0, 0, 0], [0, 0, 3, 0]]), np.array([0.5, 0.3, 0.9])
    pruning = Pruning(np.array([19, 8, 3]), errors / 2, errors, 1, weights, np.ones(4))
    net = Net(np.zeros(1), hidden=hidden, pruning=pruning if method == "pruned" else None)
    ensemble = result.model.ensemble
    voter = ensemble.voters[0]._replace(net=net)
    model = dataclasses.replace(result.model, ensemble=ensemble._replace(voters=(voter,)))
    return dataclasses.replace(result, model=model, settings=mws.Settings(method, permutations=39))


@functools.cache
def _study(name):
    if name in ("pruned", "bottleneck"):
        return _with_net(_study("genes"), name)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(EXAMPLES, INPUTS)), np.tile(np.linspace(-2, 2, 10), 3)
    x[:, PLANTED] += 8 * y
    x[ODD, PLANTED + 1 :] *= 4
    data = from_arrays(x + 10, y, groups=np.arange(EXAMPLES) // 10)
    changes, settings = {"layout": LAYOUTS.get(name, LAYOUTS["genes"])}, {"method": "linear"}
    if name == "noise":
        changes["y"], settings["permutations"] = rng.normal(size=EXAMPLES), 0
    elif name == "two_classes":
        changes["y"] = np.where(y + rng.normal(size=EXAMPLES) > 0, "ill", "well")
    elif name == "many_classes":
        changes["y"] = np.array([f"class {k % 15}" for k in range(EXAMPLES)])
        settings["permutations"] = 0
    elif name == "targets":
        changes |= {"y": y[:, None] + x[:, :15], "target_names": tuple("abcdefghijklmno")}
        settings["permutations"] = 0
    elif name == "cleaned":
        changes |= {"layout": LAYOUTS["volume"], "confounds": {"age": rng.normal(size=EXAMPLES)}}
        settings |= {"center_groups": True, "seed": 7}
    elif name == "committee":
        settings = {"members": ("linear", "wide")}
    elif name == "hostile":
        changes = {
            "layout": Layout("table", INPUTS, names=np.resize(HOSTILE, INPUTS)),
            "ids": np.array([f"{HOSTILE[2]}\udce9{text}" for text in np.resize(HOSTILE, EXAMPLES)]),
            "target_names": (HOSTILE[0],),
            "group_name": HOSTILE[2],
            "notes": tuple(HOSTILE),
        }
    return mws.evaluate(dataclasses.replace(data, **changes), **{"permutations": 39} | settings)


@pytest.fixture(scope="session")
def study():
    """Returns a result by name. Input 47 carries the target, and the fifth example is an outlier."""
    return _study
