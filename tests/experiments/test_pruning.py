from experiments.pruning import __main__ as pruning


def test_the_comparison_runs(tmp_path, monkeypatch):
    # Each method is a program to compile, and the core's tests cover them all.
    monkeypatch.setattr(pruning, "PHANTOM_METHODS", {"OBS": pruning.PHANTOM_METHODS["OBS"]})
    monkeypatch.setattr(pruning, "DIGIT_METHODS", {"Magnitude": pruning.DIGIT_METHODS["Magnitude"]})
    summary = pruning.run(tmp_path, seeds=2, digit_seeds=2, shape=(9, 17, 21), hidden=(4,), fraction=0.8)
    assert len(list(tmp_path.glob("*.png"))) == 5
    assert (
        summary["saliency_error"]["OBD, exact"] < 0.02 < summary["saliency_error"]["OBD, decay term left out"]
    )
    retrained, raw = (
        summary[name]["Magnitude"][62]["mean"] for name in ("digits_retrained", "digits_not_retrained")
    )
    assert retrained < raw
