"""The parts of `experiments.bottlenecks`: tasks, one training run, the protocol and its figures."""
