"""What training a member yields, and the eigen-coordinates on which several kinds train."""

from typing import NamedTuple

import numpy as np

from mws.study.fitted import Member
from mws.study.problem import Problem
from mws.study.views import Metric


class Candidate(NamedTuple):
    member: Member
    held_out: np.ndarray  # (train, outputs): predictions by refits that did not see the example's unit
    own_metric: Metric | None = None  # where the member learned a view of its own


class Components(NamedTuple):
    """The leading eigen-coordinates of a view, with columns of zeros beyond its rank."""

    values: np.ndarray  # (k,), descending
    projection: np.ndarray  # (train, k), from products to coordinates
    coordinates: np.ndarray  # (train, k)


def leading_components(problem: Problem, view: str, count: int) -> Components:
    basis = problem.basis(view)
    count = min(count, problem.size)
    values = np.asarray(basis.values, np.float64)[::-1][:count]
    vectors = problem.unpad(np.asarray(basis.vectors)[:, ::-1][:, :count])
    resolved = values > max(1e-10, 100 * np.finfo(basis.values.dtype).eps) * values[0]
    projection = vectors / np.sqrt(np.where(resolved, values, np.inf))
    return Components(values * resolved, projection, problem.fold.metric(view).gram @ projection)
