"""The two optional GPIO lines: an emergency-stop switch, and the boards' OE pin."""

from typing import Any

from elastiq.errors import ElastiqError

DEFAULT_GPIO_CHIP = "/dev/gpiochip0"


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


class OutputEnable:
    """Drives OE, which lets pulses out while it is low."""

    def __init__(self, gpio_chip: str, line: int, enabled: bool) -> None:
        gpiod = _gpiod()
        self._line = line
        self._levels = {True: gpiod.line.Value.INACTIVE, False: gpiod.line.Value.ACTIVE}
        self._request = _request(
            gpio_chip, line, direction=gpiod.line.Direction.OUTPUT, output_value=self._levels[enabled]
        )

    def set(self, enabled: bool) -> None:
        self._request.set_value(self._line, self._levels[enabled])

    def close(self) -> None:
        self._request.release()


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


def _request(gpio_chip: str, line: int, **settings: Any) -> Any:
    gpiod = _gpiod()
    try:
        return gpiod.request_lines(gpio_chip, consumer="elastiq", config={line: gpiod.LineSettings(**settings)})
    except PermissionError as error:
        raise ElastiqError(
            f"No permission to use {gpio_chip}. Run `sudo adduser $USER gpio` and log in again."
        ) from error
    except (OSError, ValueError) as error:
        raise ElastiqError(
            f"Cannot use GPIO {line} of {gpio_chip}: {error}. `gpioinfo` lists the lines and what holds them."
        ) from error
