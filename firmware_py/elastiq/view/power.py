"""Switching the servos on and off, and the questions that come first."""

from collections.abc import Callable

from elastiq.client import Client
from elastiq.gcode.reports import decode_start
from elastiq.view.driver import Driver
from elastiq.view.tabs import Request

Ask = Callable[[str, str, Request], None]  # a warning, the button that agrees, and the request that it then sends


def enable(driver: Driver, request: Request, ask: Ask) -> None:
    """Agreeing to stand clear does not say that the robot is back at park, so each has its own answer."""

    def run(client: Client) -> None:
        away = decode_start(client.ask("$START", "START")).away_from_park and not client.status().enabled
        jump = "Each servo will jump to the park pose. Stand clear."
        if away and not (request.agreed and request.name == "park"):
            where = "the purple ghost, if one is drawn"
            warning = f"The robot was released away from its park pose ({where}). Put it there by hand. {jump}"
            ask(warning, "It is at park: enable", Request("enable", "park", agreed=True))
        elif not (client.info().simulated or request.agreed):
            ask(jump, "Enable the servos", Request("enable", agreed=True))
        else:
            client.enable(confirmed=away)

    driver.do(run)


def release_here(driver: Driver, request: Request, ask: Ask) -> None:
    if request.agreed:
        driver.stop(then=lambda client: client.release(park=False))
    else:
        warning = "The servos turn off where they are, and the robot falls. Support it first."
        ask(warning, "Release the servos", Request(request.do, agreed=True))


def park(client: Client) -> None:
    client.release()
    client.wait()


def unlock(client: Client) -> None:
    if client.status().state == "Check":
        client.send("$C")
    client.unlock()


def usable(driver: Driver) -> dict[str, bool]:
    """Each button keeps its place and its meaning, so that a second click cannot undo the first."""
    status = driver.status
    locked = status.alarm is not None or status.state == "Check"
    return {
        "enable": not (status.enabled or locked or driver.is_held or driver.task),
        "unlock": locked,
        "hold": status.enabled and not (locked or driver.is_held),
        "resume": driver.is_held and not locked,
        "release": status.enabled,
        "move": driver.can_move,
        "open": status.at_rest and not driver.task,  # the file dialog covers Stop
    }
