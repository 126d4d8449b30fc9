"""Tests the claims of Kruschke (1989).

python -m experiments.bottlenecks            test error, and tolerance of damage and noise
python -m experiments.bottlenecks.minima     local minima
python -m experiments.bottlenecks.low_rank   whether the penalty helps low-rank compression
"""
