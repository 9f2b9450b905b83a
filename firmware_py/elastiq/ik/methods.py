"""Which method a solver's settings ask for, and which of them go together."""

from typing import TYPE_CHECKING

from elastiq.errors import InputError
from elastiq.ik.elastic.model import Problem
from elastiq.ik.search.method import Method
from elastiq.native.once import IMPORTING

if TYPE_CHECKING:
    from elastiq.ik.polynomial.model import PolynomialModel
    from elastiq.ik.search.null_space import Objective


def require_compatible(method: str, relaxation: str, aim: str, has_rest_pose: bool, has_model: bool) -> None:
    if has_rest_pose != (aim == "rest"):
        raise InputError("aim='rest' and rest_pose go together: give both, or neither.")
    if method == "polynomial" and (aim != "movement" or relaxation != "equilibrium"):
        raise InputError("method='polynomial' makes no sweeps, so it takes no aim or relaxation. Use 'hybrid'.")
    if has_model and method != "polynomial":
        raise InputError("A model is for method='polynomial'. The hybrid fits its own guesses.")


def method_for(
    problem: Problem, model: "PolynomialModel | None", relaxation: str, objective: "Objective | None"
) -> Method:
    """Each alternative is imported, and so compiled, only if it is asked for."""
    method = Method(problem)
    if model is not None:
        with IMPORTING:
            from elastiq.ik.polynomial.method import CheckedModel

        method = CheckedModel(problem, model)
    if relaxation != "equilibrium":
        with IMPORTING:
            from elastiq.ik.elastic.patent.method import LinkByLink

        method = LinkByLink(problem, relaxation)
    if objective is not None:
        with IMPORTING:
            from elastiq.ik.search.aims import WithObjective

        method = WithObjective(method, objective)
    return method
