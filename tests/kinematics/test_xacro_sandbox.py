import os
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import pytest
import xacro

from elastiq.errors import InputError
from elastiq.kinematics.xacro_process import expand

HEAD = """<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:arg name="size" default="3"/>
<xacro:property name="side" value="left_leg"/><xacro:property name="cfg" value="${xacro.load_yaml('cfg.yaml')}"/>
<xacro:include filename="part.xacro" ns="part"/>"""
YAML = "arm: {length: 0.25, _turn: !degrees 45 * 2, at: [1, 2, {z: 3}]}"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def model(*expressions, yaml=YAML, more=""):
        (tmp_path / "cfg.yaml").write_text(yaml)
        (tmp_path / "part.xacro").write_text(HEAD.partition(">")[0] + '><xacro:property name="w" value="2"/></robot>')
        tags = "".join(f"<a value={quoteattr(expression)}/>" for expression in expressions)
        (path := tmp_path / "robot.urdf").write_text(f"{HEAD}{tags}{more}</robot>")
        return path

    return model


def test_honest_expressions_give_what_the_library_alone_gives(model):
    path = model(
        "${-2**3**2 + 2**-1 + radians(90) * math.cos(pi) % 7}",
        "${cfg.arm.length * cfg['arm']._turn + cfg.arm.at[2].z + part.w}",
        "${[key.upper() for key in cfg.arm.keys()]} ${cfg.get('absent', 4)} ${dict(a=1).get('a')}",
        "${1 if side.startswith('left') else -1} ${side.split('_')[-1]} ${'%.2f' % pi} ${str.upper(side)}",
        "${' '.join(map(str, map(lambda x: x * part.w, python.range(3))))}",
        "${'side' in python.vars()} ${'absent' in python.vars()} ${python.type(side) == str}",
        "${(chr_open + ':.3f' + chr_close).format(pi)}".replace("chr_open", r"'\x7b'").replace("chr_close", r"'\x7d'"),
        "$(arg size) $(optenv ELASTIQ_UNSET 5) ${xacro.tokenize('a b')} ${xacro.message('hello')}",
        "$(eval size * 2 + pi)",
    )
    ours, theirs = (
        [tag.get("value") for tag in ElementTree.fromstring(text)]
        for text in (expand(path, 2**20), xacro.process_file(str(path)).toxml())
    )
    assert ours == theirs and len(ours) == 9


MAKE_FILE = "['open']('made', 'w')"


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("${(lambda: xacro.load_yaml.__globals__['__builtins__']" + MAKE_FILE + ")()}", "not allowed"),
        ("${[c for c in [1] if ().__class__]}", "not allowed"),
        ("${(x for x in [1]).gi_frame.f_back}", "not allowed"),
        ("${python.vars(str)}", "argument"),
        ("${python.type(python.type(1))}", "not allowed"),
        ("${python.parent}", "parent"),
        (r"${'\x7b0.real\x7d'.format(1)}", "not allowed"),
        (r"${str.format('\x7b0.real\x7d', 1)}", "not allowed"),
        ("${__import__('os')}", "not allowed"),
        ("${9**9**9}", "power is too large"),
        ("${'a' * 10**10}", "more than 256 MB"),
    ],
)
def test_other_python_is_refused(model, tmp_path, expression, complaint):
    with pytest.raises(InputError, match=complaint):
        expand(model(expression), 2**20)
    assert not (tmp_path / "made").exists()


def test_memory_is_limited_where_the_system_does_not_do_it(model, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import resource; resource.setrlimit = lambda *_: None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(InputError, match="more than 256 MB"):
        expand(model("${python.len([python.sum(python.range(10**9)) for big in ['a' * 3 * 10**8]])}"), 2**20)


def test_eval_and_yaml_are_confined_too(model, tmp_path):
    code = """<xacro:property name="code" value="open('made', 'w')"/><a value="$(eval ${code})"/>"""
    with pytest.raises(InputError, match="'open' is not defined"):
        expand(model(more=code), 2**20)
    with pytest.raises(InputError, match="not allowed"):
        expand(model("${cfg.a}", yaml="""a: !degrees '(lambda: ().__class__)()'"""), 2**20)
    with pytest.raises(InputError, match="constructor"):
        expand(model("${cfg.a}", yaml="a: !!python/object/apply:open [made, w]"), 2**20)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("tag", ['<xacro:include filename="pipe"/>', """<a b="${xacro.load_yaml('pipe')}"/>"""])
def test_only_ordinary_files_are_opened(model, tmp_path, tag):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not an ordinary file"):
        expand(model(more=tag), 2**20)
