"""Removing confounds must leave no trace of them, and must not disturb screening."""

import numpy as np
import pandas as pd
import pytest

import mws

P = 48


@pytest.mark.parametrize("noise", ["counts", "lognormal"])
def test_removing_a_confound_does_not_write_it_into_skewed_inputs(noise):
    rng = np.random.default_rng(17)
    x = rng.poisson(0.1, (P, 300)) if noise == "counts" else np.exp(2 * rng.normal(size=(P, 300)))
    age = rng.normal(size=P)
    y, known = age + 0.3 * rng.normal(size=P), {"confounds": {"age": age}, "permutations": 0}
    result = mws.evaluate(x, y, **known)
    assert result.score < 0.05 and not result.has_skill and "recover" not in " ".join(result.verdict)
    chosen = mws.evaluate(x, y, views="arcsinh", members="wide", **known)
    assert "can recover them" in chosen.verdict[-1]


def test_numbered_sites_are_removed_one_by_one():
    rng, site = np.random.default_rng(18), np.arange(P) % 3 + 1
    x, y = (
        2 * rng.normal(size=(4, 200))[site] + rng.normal(size=(P, 200)),
        (site == 2) + rng.normal(size=P) / 9,
    )
    numbered, named = (
        mws.evaluate(x, y, confounds={"place": values}, method="linear", permutations=0)
        for values in (site, np.array([*"-ABC"])[site])
    )
    np.testing.assert_allclose(numbered.predictions, named.predictions)
    assert not numbered.has_skill and numbered.summary()["confound_levels"] == {"place": 3}
    np.testing.assert_array_equal(
        *(numbered.model.predict(x, confounds={"place": values}) for values in (site, site * 1.0))
    )


def test_an_input_that_is_the_confound_gets_no_weight():
    rng = np.random.default_rng(0)
    age = 50 + 10 * rng.normal(size=P)
    x, y = np.column_stack([rng.normal(size=(P, 10)), age]).astype(np.float32), age + 3 * rng.normal(size=P)
    result = mws.evaluate(x, y, confounds={"age": age}, permutations=0)
    assert not result.has_skill and result.model.sensitivity()[0, -1] == 0


@pytest.mark.parametrize("centred", [False, True])
def test_ordinary_examples_pass_screening_after_cleaning(centred):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(240, 3)) @ rng.normal(size=(3, 500)) + rng.normal(size=(240, 500))
    known = {"confounds": {"age": rng.normal(size=40), "site": np.resize([*"abc"], 40)}}
    if centred:
        known = {"groups": np.arange(40) // 4, "center_groups": True, "new_examples_from": "known"}
    model, plain = (mws.fit(x[:40], x[:40, 0], method="linear", **options) for options in (known, {}))
    assert model.screen(x[40:]).accepted.mean() > 0.9
    np.testing.assert_allclose(model.screen(x[40:]).p_value, plain.screen(x[40:]).p_value)
    np.testing.assert_allclose(model.residual_images(x[40:42]), plain.residual_images(x[40:42]), atol=1e-9)


def test_prediction_names_a_new_level_and_refuses_rows_in_another_order():
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(P, 30)), [f"s{row}" for row in range(P)])
    sites = pd.DataFrame({"site": np.resize([*"ab"], P)}, frame.index)
    model = mws.fit(frame, frame.to_numpy().sum(axis=1), confounds=sites, method="linear")
    with pytest.warns(UserWarning, match="no 'site' of 'c'"):
        model.predict(frame, confounds=sites.replace("b", "c"))
    with pytest.raises(mws.InputError, match="different orders"):
        model.predict(frame, confounds=sites[::-1])
