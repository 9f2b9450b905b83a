"""The optional GPIO lines."""

from pathlib import Path
from typing import Any

from elastiq.errors import ElastiqError

DEFAULT_GPIO_CHIP = "header"
HEADER_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")  # Pi 5; Pi 4; Pi 3 and Zero 2 W


def find_gpio_chip(name: str, root: Path = Path("/")) -> str:
    """The device for a path, a label, or "header". A chip's number changes with the kernel, and its label does not."""
    if "/" in name:
        return name
    wanted = HEADER_LABELS if name == DEFAULT_GPIO_CHIP else (name,)
    labels, denied = [], None
    for path in sorted(root.glob("dev/gpiochip*")):
        device = f"/dev/{path.name}"
        try:
            with _gpiod().Chip(str(path)) as chip:
                labels.append(chip.get_info().label)
        except OSError as error:
            denied = device if isinstance(error, PermissionError) else denied
            continue
        if labels[-1] in wanted:
            return device
    if denied:
        raise _no_permission(denied)
    if name == DEFAULT_GPIO_CHIP and not _is_pi(root):
        return "/dev/gpiochip0"
    raise ElastiqError(
        f"No GPIO chip has the label {' or '.join(wanted)}; there are: {', '.join(labels) or 'none'}. "
        "Set safety.gpio_chip to a label or a path from `gpiodetect`."
    )


class StopInput:
    """A normally closed switch between the line and ground, so that a broken wire stops the robot too."""

    def __init__(self, gpio_chip: str, line: int) -> None:
        gpiod = _gpiod()
        self._line = line
        self._request = _request(gpio_chip, line, direction=gpiod.line.Direction.INPUT, bias=gpiod.line.Bias.PULL_UP)
        self._closed_circuit = gpiod.line.Value.INACTIVE

    @property
    def pressed(self) -> bool:
        try:
            return bool(self._request.get_value(self._line) != self._closed_circuit)
        except OSError:  # a switch that cannot be read protects nobody
            return True

    def close(self) -> None:
        self._request.release()


class InputLine:
    """A switch or a sensor. The line is pulled to its inactive level, so a broken wire starts nothing."""

    def __init__(self, gpio_chip: str, line: int, active_high: bool) -> None:
        gpiod = _gpiod()
        bias = gpiod.line.Bias.PULL_DOWN if active_high else gpiod.line.Bias.PULL_UP
        self._line, self._on = line, gpiod.line.Value.ACTIVE if active_high else gpiod.line.Value.INACTIVE
        self._request = _request(gpio_chip, line, direction=gpiod.line.Direction.INPUT, bias=bias)

    def is_on(self) -> bool:
        try:
            return bool(self._request.get_value(self._line) == self._on)
        except OSError:
            return False

    def close(self) -> None:
        self._request.release()


class EmulatedInputLine:
    """It is on while its file exists."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    def is_on(self) -> bool:
        return self._path is not None and self._path.exists()

    pressed = property(is_on)  # as a stop switch

    def close(self) -> None:
        pass


class OutputLine:
    def __init__(self, gpio_chip: str, line: int, high: bool) -> None:
        gpiod = _gpiod()
        self._line = line
        self._levels = {True: gpiod.line.Value.ACTIVE, False: gpiod.line.Value.INACTIVE}
        self._request = _request(
            gpio_chip, line, direction=gpiod.line.Direction.OUTPUT, output_value=self._levels[high]
        )

    def set(self, high: bool) -> None:
        self._request.set_value(self._line, self._levels[high])

    def close(self) -> None:
        self._request.release()


class EmulatedOutputLine:
    """Its file, if it has one, holds 1 or 0."""

    def __init__(self, path: Path | None, high: bool) -> None:
        self._path = path
        self.set(high)

    def set(self, high: bool) -> None:
        self.high = high
        if self._path is not None:
            with self._path.open("r+b" if self._path.exists() else "wb") as file:  # so that it is never empty
                file.write(b"1" if high else b"0")

    def close(self) -> None:
        pass


class OutputEnable(OutputLine):
    """Drives OE, which lets pulses out while it is low."""

    def __init__(self, gpio_chip: str, line: int, enabled: bool) -> None:
        super().__init__(gpio_chip, line, not enabled)

    def set(self, enabled: bool) -> None:
        super().set(not enabled)


class EmulatedOutputEnable:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def set(self, enabled: bool) -> None:
        self.enabled = enabled

    def close(self) -> None:
        pass


def _gpiod() -> Any:
    try:
        import gpiod
    except ImportError as error:
        raise ElastiqError("The robot file names a GPIO line, which needs gpiod: pip install 'gpiod>=2.2'") from error
    return gpiod


def _is_pi(root: Path) -> bool:
    model = root / "proc/device-tree/model"
    return model.exists() and model.read_bytes().startswith(b"Raspberry Pi")


def _no_permission(device: str) -> ElastiqError:
    return ElastiqError(f"No permission to use {device}. Run `sudo adduser $USER gpio` and log in again.")


def _request(name: str, line: int, **settings: Any) -> Any:
    gpiod, gpio_chip = _gpiod(), find_gpio_chip(name)
    try:
        return gpiod.request_lines(gpio_chip, consumer="elastiq", config={line: gpiod.LineSettings(**settings)})
    except PermissionError as error:
        raise _no_permission(gpio_chip) from error
    except (OSError, ValueError) as error:
        raise ElastiqError(
            f"Cannot use GPIO {line} of {gpio_chip}: {error}. `gpioinfo` lists the lines and what holds them."
        ) from error
