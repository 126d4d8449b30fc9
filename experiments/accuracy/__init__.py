"""The parts of `experiments.accuracy`."""
