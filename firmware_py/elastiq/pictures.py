"""What the commands that draw share. Their libraries come with the `view` extra, which a Pi need not have."""

import io
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from elastiq.errors import ElastiqError, InputError
from elastiq.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")


def require_view_extra(package: str) -> None:
    if find_spec(package) is None:
        raise ElastiqError(f"This needs {package}, from the view extra. In the source folder: pip install '.[view]'")


def require_picture(path: Path) -> None:
    """Call it before the work, so that none is wasted."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a picture's name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}.")
    require_view_extra("matplotlib")


def save_picture(figure: "Figure", path: Path) -> None:
    data = io.BytesIO()
    figure.savefig(data, format=path.suffix[1:].lower())
    write_atomically(path, data.getvalue())
