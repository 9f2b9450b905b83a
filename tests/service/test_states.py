"""The state table against the one in the manual, and the rules that must hold whatever it says."""

import itertools
import re

import pytest

from elastiq.service.states import Cause, Event, State, StateMachine
from tests.support import ROOT

MANUAL = (ROOT / "docs" / "safety.md").read_text(encoding="utf-8")


def documented_transitions():
    table = MANUAL.split("## States")[1].split("\n## ")[0]
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines() if row.startswith("|")]
    return {
        (State(source), Event(event)): State(target)
        for event, sources, target, _ in rows[2:]
        for source in sources.split(", ")
    }


def in_state(state):
    machine = StateMachine()
    machine.state = state
    return machine


def test_the_manual_s_table_is_the_whole_table():
    documented = documented_transitions()
    for state, event in itertools.product(State, Event):
        machine = in_state(state)
        assert machine.allows(event) == ((state, event) in documented), (state, event)
        if machine.allows(event):
            machine.fire(event)
            assert machine.state is documented[state, event]
        else:
            with pytest.raises(KeyError):
                machine.fire(event)
            assert machine.state is state


def test_the_manual_lists_every_alarm():
    listed = re.findall(r"^\| (\d+) \| ([^|]+?) \|", MANUAL.split("## Alarms")[1].split("\n## ")[0], re.MULTILINE)
    assert {name.upper().replace(" ", "_"): int(number) for number, name in listed} == {c.name: c for c in Cause}


def test_it_starts_off_with_no_alarm():
    assert (StateMachine().state, StateMachine().alarm) == (State.OFF, None)


def test_every_state_can_release():
    assert all(in_state(state).allows(Event.RELEASE) for state in State)


@pytest.mark.parametrize("state", State)
def test_the_first_cause_is_kept_and_clearing_it_changes_no_state(state):
    machine = in_state(state)
    machine.latch(Cause.BUS_FAULT, "first")
    machine.latch(Cause.GUARD, "second")
    assert machine.alarm == (Cause.BUS_FAULT, "first")
    machine.clear_alarm()
    assert (machine.state, machine.alarm) == (state, None)
