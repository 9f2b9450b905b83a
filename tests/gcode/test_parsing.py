import functools
import operator
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elastiq.gcode.blocks import Block, parse_block, parse_words
from elastiq.gcode.commands import Joints, Kind, Pose, kind_of_unparsed, parse
from elastiq.gcode.numbering import checksum
from elastiq.gcode.rejection import Rejected
from elastiq.gcode.text import code_of, escape, escape_name, unescape


def command(line):
    return parse(code_of(line if isinstance(line, bytes) else line.encode()))[0]


@pytest.mark.parametrize(
    "line",
    [
        "G1 X0.5 Y-2 F600",
        "g01x.5y-2.f600.000",
        "\ufeffN10 G1.0\tX+0.50 (a (nested) one) Y -2 F600 ; and more (",
        "/F600\u00a0Y-2 X00.5 G001\x1a",
        "G1 X.5 Y-2 F600 (größe)".encode("latin-1"),
    ],
)
def test_one_move_however_it_is_written(line):
    assert command(line) == Block({"motion": "G1"}, {"F": 600}, {None: {0: 0.5, 1: -2}})


@pytest.mark.parametrize("line", ["", " ", "%", "; x", "(x)", "O1001 (part)", "N5", "N0 %"])
def test_lines_without_code(line):
    assert command(line) == Block({}, {}, {})


def test_each_l_starts_a_limbs_words():
    assert command("G1 L1 X1 Z2 L3 X4 F5").axes == {1: {0: 1, 2: 2}, 3: {0: 4}}
    assert command("G1 X1 L2").axes == {2: {0: 1}}


def test_extensions_survive_lower_case_and_lost_spaces():
    assert command("$move = elbow:45, left%20wrist:-.5 @ 2") == Joints({"ELBOW": 45, "LEFT WRIST": -0.5}, 2, False)
    assert command("$pose=süß") == Pose("Süß", 0)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("G1 X1,5", 2, "decimal comma"),
        ("G1 X,5", 2, "decimal comma"),
        ("$MOVE=elbow:1,5", 2, "decimal comma"),
        ("$POSE=sit@1,5", 2, "decimal comma"),
        ("G1 X10 20", 1, "no letter"),
        ("G1 X1(a)0", 1, "no letter"),
        ("G1 X", 2, "X needs a number"),
        ("G1 Xnan", 2, "X needs a number"),
        ("G1 X1e3", 20, "letter E"),
        ("G1 X1.2.3", 1, "letter should start"),
        ("G1 X" + "9" * 400, 2, "too large"),
        ("G1 X\u22125", 1, "U+2212"),
        ("G1 X\uff15", 1, "U+FF15"),
        (b"G1 X\xff", 1, "not UTF-8"),
        ("G1 (X5", 1, "never closes"),
        (";" + "x" * 1024, 11, "1024"),
        ("G1 X1 X2", 25, "twice"),
        ("G1 L1 X1 L1 Y1", 25, "twice"),
        ("G1 X1 L2 X2", 21, "both sides"),
        ("G0 G1 X1", 21, "G0 and G1"),
        ("G1 G92 X1", 21, "both want"),
        ("M114 G1 X1", 21, "itself"),
        ("G1 X1 F-5", 4, "negative"),
        ("G1 X1 P2", 36, "P needs"),
        ("L1.5", 23, "whole"),
        ("G38.2 Z1", 20, "G38.2"),
        ("G93", 20, "G93"),
        ("$J=X1", 22, "feed"),
        ("$J=G1 X1 F1", 16, "jog"),
        ("$100=5", 3, "robot file"),
        ("$MOVE=a:1,a:2", 25, "twice"),
        ("$MOVE=", 2, "elbow:45"),
    ],
)
def test_a_bad_line_is_refused_by_its_cause(line, code, words):
    with pytest.raises(Rejected, match=re.escape(words)) as refusal:
        command(line)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (Kind.PROGRAM, ["G1X", "$MOEV=A:1", "$POSESIT", "HELLO"]),
        (Kind.LIVE, ["$J=X", "G102X1,5", "$TRACK=A"]),
        (Kind.QUERY, ["$ES", "$32=1"]),
    ],
)
def test_what_a_broken_line_was_meant_to_be(kind, texts):
    assert {kind_of_unparsed(text) for text in texts} == {kind}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["ok", "OK", "o", "error", "ALARM", "Grbl ", "%", "6B", "%6B"]) | st.text(max_size=3)))
def test_users_text_stays_text_and_can_be_read_back(pieces):
    text = "".join(pieces)
    for escaped in escape(text), escape_name(text):
        assert not re.search(r"(?i:ok|error)|ALARM|Grbl|[^ -~]|[\[\]<>|]", escaped)
        assert unescape(escaped) == text


def test_the_short_way_with_a_move_reads_it_as_the_long_way_does():
    def outcome(read, text):
        try:
            return read(text)
        except Rejected as rejection:
            return rejection.code, str(rejection)

    chance, read = random.Random(1), 0
    codes = [f"G{number}" for number in (0, 1, "01", 2, 4, 7, 10, 21, 28, 53, 80, 90, 91, 92, 102, 102.1, ".", "1.2.3")]
    numbers = ["0", "1", "-2.5", "3.", "12345678.9", "007", "1234567890", "+1", ".5", "-0"]
    for _ in range(5000):
        words = [
            letter + chance.choice(numbers) for letter in "LXYZF" if chance.random() < (0.3 if letter == "L" else 0.8)
        ]
        text = "".join(chance.choices(codes, k=chance.randrange(3)) + words)
        found = outcome(parse_block, text)
        assert found == outcome(parse_words, text), text
        read += isinstance(found, Block)
    assert 1000 < read < 4000


def test_the_checksum_is_the_xor_of_every_byte():
    for size in range(70):
        data = random.Random(size).randbytes(size)
        assert checksum(data) == functools.reduce(operator.xor, data, 0)
