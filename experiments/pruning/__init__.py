"""Measures the pruners.

python -m experiments.pruning               OBD, OBS and magnitude on small nets
python -m experiments.pruning.transformer   `prune_layer` on a pretrained transformer
python -m experiments.pruning.large_net     block OBS and the removal of units on a 100,000-parameter net
"""
