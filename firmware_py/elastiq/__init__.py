"""Fast inverse kinematics, and a motion controller for servo arms and legs.

Names load on first use, so that importing the package costs nothing and only a solver brings in Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elastiq.errors import ElastiqError as ElastiqError

__version__ = "0.1.0"

_HOMES = {
    "ElastiqError": "elastiq.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'elastiq' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
