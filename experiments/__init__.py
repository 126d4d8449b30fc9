"""Flag-driven experiments; run each with `python -m experiments.NAME --out DIR`."""
