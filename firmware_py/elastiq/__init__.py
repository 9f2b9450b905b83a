"""Fast inverse kinematics, and a motion controller for servo arms and legs.

Names load on first use, so that importing the package costs nothing and only a solver loads kernels.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elastiq.client import Client as Client
    from elastiq.collision.meshes import fit_capsules as fit_capsules
    from elastiq.collision.obstacles import Box as Box
    from elastiq.collision.obstacles import Capsule as Capsule
    from elastiq.collision.obstacles import Floor as Floor
    from elastiq.collision.obstacles import Sphere as Sphere
    from elastiq.errors import ElastiqError as ElastiqError
    from elastiq.ik.limits import LinearLimit as LinearLimit
    from elastiq.ik.polynomial.model import PolynomialModel as PolynomialModel
    from elastiq.ik.solver import Solver as Solver
    from elastiq.ik.unreachable import Unreachable as Unreachable
    from elastiq.kinematics.chain import Chain as Chain

__version__ = "0.1.0"

_HOMES = {
    "Box": "elastiq.collision.obstacles",
    "Capsule": "elastiq.collision.obstacles",
    "Chain": "elastiq.kinematics.chain",
    "Client": "elastiq.client",
    "ElastiqError": "elastiq.errors",
    "Floor": "elastiq.collision.obstacles",
    "LinearLimit": "elastiq.ik.limits",
    "PolynomialModel": "elastiq.ik.polynomial.model",
    "Solver": "elastiq.ik.solver",
    "Sphere": "elastiq.collision.obstacles",
    "Unreachable": "elastiq.ik.unreachable",
    "fit_capsules": "elastiq.collision.meshes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'elastiq' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
