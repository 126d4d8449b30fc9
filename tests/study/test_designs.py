"""Designs that resemble each other, and that the plan must tell apart."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import mws
from mws.data import from_arrays
from mws.study.labels import encode
from mws.study.plan import make_plan

LINEAR = {"method": "linear", "permutations": 99}


def plan_of(x, y, **columns):
    return make_plan(from_arrays(x, y, **columns), mws.Settings())


def replicated(rng, samples, names=None):
    x = rng.normal(size=(samples.max() + 1, 60))[samples] + 0.1 * rng.normal(size=(len(samples), 60))
    return pd.DataFrame(x, index=names)


@pytest.mark.parametrize(
    "levels",
    [
        [0, 2, 4, 8, 12, 24, 48, 72],
        [0, 3.125, 6.25, 12.5, 25, 50, 100],
        [100, 125, 150, 200, 225, 250],
        [0, 0.17, 0.33, 0.5, 0.67, 0.83, 1],
        [1, 2, 3, 5, 6, 7, 9, 11, 12],
        [101, 102, 103, 104, 105, 106],
    ],
)
def test_designed_levels_are_recognised(levels):
    assert encode(np.repeat(levels, 4) * 1.0, "auto").has_levels


def test_a_dozen_measured_references_are_no_doses():
    rng = np.random.default_rng(0)
    for _ in range(100):
        for levels in (rng.normal(size=12), rng.choice(np.arange(25.0, 45), 12, replace=False)):
            assert not encode(np.repeat(levels, 4), "auto").has_levels


def test_replicates_that_cannot_be_kept_together_are_a_finding():
    rng, rows = np.random.default_rng(0), np.arange(60)
    by_day = replicated(rng, rows % 20, [f"W{k % 20}" for k in rows])
    found = plan_of(by_day, rng.normal(size=20)[rows % 20], groups=rows // 20).findings
    assert "share an ID are not independent, yet they lie in different groups" in found[0]
    few = replicated(rng, rows // 15, [f"W{k // 15}_{k % 15}" for k in rows])
    assert "replicates of one sample" in plan_of(few, rng.normal(size=4)[rows // 15]).findings[0]


@pytest.mark.parametrize("size", [2, 3, 4, 6])
def test_unnamed_replicates_in_a_file_sorted_by_class_are_found(size):
    rng, samples = np.random.default_rng(0), np.arange(72) // size
    assert (plan_of(replicated(rng, samples), np.arange(72) < 36).units == samples).all()
    assert not plan_of(rng.normal(size=(72, 60)), np.arange(72) < 36).grouped


def test_the_steps_of_a_design_are_no_replicates():
    steps = np.arange(64) % 8
    scans = replicated(np.random.default_rng(0), steps, [f"subject{k // 8}_scan{k % 8}" for k in range(64)])
    assert not plan_of(
        scans, np.array([0, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 0])[steps], groups=np.arange(64) // 8
    ).findings


def test_two_unrelated_time_series_show_no_skill_and_related_ones_do():
    claims = 0
    for seed in range(12):
        series = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(size=(80, 101)), axis=0)
        result = mws.evaluate(series[:, 1:], series[:, 0], **LINEAR)
        assert "time series" in result.findings[0] and (np.diff(result.folds) >= 0).all()
        claims += result.has_skill
    assert claims <= 1
    assert mws.evaluate(series[:, 1:] + series[:, :1], series[:, 0], **LINEAR).has_skill


def test_a_file_sorted_by_its_target_is_no_time_series():
    rng, y = np.random.default_rng(0), np.linspace(0, 1, 60)
    x = np.sin(30 * np.outer(y, rng.random(50))) + 0.01 * rng.normal(size=(60, 50))
    assert not plan_of(x, y).grouped


@pytest.mark.parametrize("name", ["site", "where"])
def test_many_coded_sites_are_removed_as_sites(name):
    rng = np.random.default_rng(0)
    site = rng.permutation(np.repeat(np.arange(1, 22), [3] * 8 + [2] * 13))
    x = rng.normal(size=(22, 100))[site] + 0.5 * rng.normal(size=(50, 100))
    y = rng.normal(size=22)[site] + 0.1 * rng.normal(size=50)
    assert not mws.evaluate(x, y, confounds={name: site}, **LINEAR).has_skill


def test_a_confound_that_is_the_groups_is_never_a_trend():
    rng, site = np.random.default_rng(0), np.repeat([101, 205, 330, 412, 560, 700], 8)
    x, y = rng.normal(size=(48, 60)) + site[:, None] / 100, rng.normal(size=48)
    assert plan_of(x, y, groups=site, confounds={"where": site}).confound_kinds == {"where": "levels"}


def test_the_age_of_subjects_with_several_scans_is_a_line():
    rng, subjects = np.random.default_rng(0), np.arange(60) // 2
    ages = {"age": rng.integers(35, 65, 30)[subjects]}
    plan = plan_of(replicated(rng, subjects), rng.normal(size=60), groups=subjects, confounds=ages)
    assert plan.confound_kinds == {"age": "linear"}


def test_scores_on_a_bounded_scale_are_no_counts():
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    x = np.clip(np.round(50 * np.exp(0.25 * y[:, None]) * (1 + 0.2 * rng.normal(size=(60, 40)))), 0, 100)
    assert not plan_of(x, y).cleaning.shares


def test_sites_that_differ_in_prevalence_do_not_leak_into_the_balanced_choice():
    sums, sites = [], np.arange(80) // 20
    for seed in range(6):
        rng = np.random.default_rng(seed)
        y = rng.random(80) < np.array([0.2, 0.3, 0.7, 0.8])[sites]
        found = mws.evaluate(rng.normal(size=(80, 500)), y, groups=sites, method="linear", permutations=0)
        sums.append(found.metrics["sensitivity"] + found.metrics["specificity"])
    assert np.mean(sums) < 1.1


def test_screening_holds_its_level_with_as_many_inputs_as_examples():
    accepted = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(260, 3)) @ rng.normal(size=(3, 60)) + 0.5 * rng.normal(size=(260, 60))
        accepted.append(mws.fit(x[:60], x[:60, 0], method="linear").screen(x[60:]).accepted.mean())
    assert np.mean(accepted) > 0.92
