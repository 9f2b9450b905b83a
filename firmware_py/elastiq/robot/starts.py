"""The robot file's programs that start with no host."""

from collections.abc import Mapping

from elastiq.robot.checks import BadKey, require_known
from elastiq.robot.schema import InputTable, ProgramTable


def read_starts(
    programs: Mapping[str, ProgramTable], inputs: Mapping[str, InputTable]
) -> tuple[dict[str, str], str | None]:
    """The program of each button, and the one that starts at boot."""
    buttons: dict[str, str] = {}
    boot_program = None
    for name, table in programs.items():
        if table.button is not None:
            require_known(f"programs.{name}.button", table.button, inputs, "input")
            if (other := buttons.setdefault(table.button, name)) != name:
                raise BadKey(f"programs.{name}.button", f'it also starts "{other}". Give each its own button.')
        if table.at_boot:
            if boot_program is not None:
                raise BadKey(f"programs.{name}.at_boot", f'"{boot_program}" also starts at boot. Choose one.')
            boot_program = name
    return buttons, boot_program
