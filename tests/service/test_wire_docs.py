"""The examples in the protocol reference and the client's page."""

import re

import pytest

from elastiq.gcode.rejection import Code
from tests.service.wire import Bench, serving
from tests.support import ROOT

PROTOCOL = (ROOT / "docs/protocol.md").read_text()
DIALOGUES = re.findall(r"^```wire (\w+)\n(.*?)^```", PROTOCOL, re.MULTILINE | re.DOTALL)
PROGRAMS = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/client.md").read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(("robot", "dialogue"), DIALOGUES, ids=range(len(DIALOGUES)))
def test_a_dialogue_goes_as_printed(robot, dialogue):
    host = Bench(robot).connect()
    for exchange in f"\n{dialogue}".split("\n> ")[1:]:
        said, *printed = exchange.splitlines()
        heard = host.ask(b"?" if said == "?" else bytes([int(said, 16)]) if said.startswith("0x") else said)
        pattern = re.escape("\n".join(printed)).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, "\n".join(heard)), (said, heard)


def test_the_pages_have_their_examples_and_every_error_number():
    assert len(DIALOGUES) == PROTOCOL.count("```wire") > 0 and PROGRAMS
    assert {int(number) for number in re.findall(r"\| (\d+) (?=\|)", PROTOCOL)} == set(Code)


def test_the_help_lists_every_command_that_the_reference_has():
    (listed, _) = Bench("braccio").connect().ask("$")
    assert set(re.findall(r"`(\$[A-Z]+)", PROTOCOL)) - set(re.findall(r"\$[A-Z]+", listed)) == set()


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_runs(program, tmp_path, capsys):
    with serving(tmp_path, "braccio") as bench:
        exec(program.replace("/tmp/robot.sock", str(bench.socket)), {})
        assert capsys.readouterr().out and bench.controller.alarm is None
