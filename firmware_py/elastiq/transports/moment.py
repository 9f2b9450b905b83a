"""Bytes that are read from several links in one round have no order, so a stop or a hold among them counts as the last.

Otherwise an unlock or a resume that was sent just before it could be read just after, and undo it.
"""

from elastiq.gcode.host import Hosts
from elastiq.gcode.session import Session
from elastiq.transports.link import Link


class Moment:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts, self._controller = hosts, hosts.controller
        self._own: dict[Session, tuple[int, int]] = {}  # its stops and holds: one link's bytes do have an order
        self.begin()

    def begin(self) -> None:
        self._stops, self._holds = self._controller.jobs.stops, self._controller.holds
        self._own.clear()

    @property
    def has_halt(self) -> bool:
        return self._controller.jobs.stops != self._stops or self._controller.holds != self._holds

    def read(self, link: Link, now: float) -> int:
        controller, (own_stops, own_holds) = self._controller, self._own.get(link.session, (0, 0))
        stops, holds = controller.jobs.stops, controller.holds
        link.session.may_resume = holds - self._holds == own_holds
        count = link.read(now)
        if controller.jobs.stops != stops or controller.holds != holds:
            self._own[link.session] = own_stops + controller.jobs.stops - stops, own_holds + controller.holds - holds
        return count

    def end(self) -> None:
        """Void the lines of every host that did not itself make all the stops."""
        if stops := self._controller.jobs.stops - self._stops:
            exempt = [session.host for session, own in self._own.items() if own[0] == stops]
            for host in self._hosts.all:
                if host not in exempt:
                    host.job.stopped_before = host.job.received
