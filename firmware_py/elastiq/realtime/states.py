"""The loop's states, and every transition between them. An event that a state does not list is not allowed."""

from enum import Enum, IntEnum


class State(Enum):
    OFF = "Off"  # no pulses
    ENABLING = "Enabling"  # taking the servos up at park, one after another
    IDLE = "Idle"
    RUNNING = "Run"
    JOGGING = "Jog"
    STREAMING = "Stream"
    WALKING = "Walk"
    PARKING = "Parking"  # running what is queued, then going to park to release
    STOPPING = "Stopping"  # braking, to drop the queue once still
    FAULT = "Fault"  # a board does not answer; the others hold their last pulses

    __hash__ = object.__hash__  # Enum's own is Python code, and every command looks a transition up


class Event(Enum):
    ENABLE = "enable"
    ADOPT = "adopt servos left running"
    MOVE = "queue a move"
    JOG = "jog"
    STREAM = "stream"
    WALK = "walk"
    PARK = "park"
    FINISH = "finish"
    STOP = "stop"
    FREEZE = "freeze"
    RELEASE = "release"
    LOSE_BUS = "lose the bus"
    RECOVER = "recover the bus"

    __hash__ = object.__hash__


_POWERED = {Event.RELEASE: State.OFF, Event.FREEZE: State.IDLE, Event.LOSE_BUS: State.FAULT}
_MOVING = _POWERED | {Event.STOP: State.STOPPING, Event.FINISH: State.IDLE}

TRANSITIONS: dict[State, dict[Event, State]] = {
    State.OFF: {
        Event.ENABLE: State.ENABLING,
        Event.ADOPT: State.IDLE,
        Event.RELEASE: State.OFF,
        Event.LOSE_BUS: State.FAULT,
    },
    State.ENABLING: {Event.FINISH: State.IDLE, Event.RELEASE: State.OFF, Event.LOSE_BUS: State.FAULT},
    State.IDLE: _POWERED
    | {Event.MOVE: State.RUNNING, Event.JOG: State.JOGGING, Event.STREAM: State.STREAMING, Event.PARK: State.PARKING}
    | {Event.WALK: State.WALKING},
    State.RUNNING: _MOVING | {Event.MOVE: State.RUNNING, Event.PARK: State.PARKING},
    State.JOGGING: _MOVING | {Event.JOG: State.JOGGING},
    State.STREAMING: _MOVING | {Event.STREAM: State.STREAMING},
    State.WALKING: _MOVING | {Event.WALK: State.WALKING},
    State.PARKING: _MOVING | {Event.FINISH: State.OFF},
    State.STOPPING: _MOVING,
    State.FAULT: {Event.RECOVER: State.IDLE, Event.RELEASE: State.OFF, Event.LOSE_BUS: State.FAULT},
}


class Cause(IntEnum):
    """Why the robot or a job was stopped. Hosts and traces show these numbers."""

    REFUSED_LINE = 2
    RESET_WHILE_MOVING = 3
    EMERGENCY_STOP = 20
    HOST_SILENT = 21
    BUS_FAULT = 22
    CHIP_RESET = 23
    GUARD = 24
    RESTARTED = 25
    STALLED = 26
    WALK_BLOCKED = 30
    FALLEN = 31
    SENSOR_FAULT = 32
    LOW_BATTERY = 33
