import io
import math
from xml.etree import ElementTree

import numpy as np
import pytest
import xacro

from elastiq import Chain, Solver
from elastiq.errors import InputError
from elastiq.kinematics import urdf, xacro_process
from elastiq.kinematics.tree import Mass, Mimic
from elastiq.kinematics.urdf import read_urdf
from tests.ik.robots import random_joints
from tests.support import SHARED

RANGE = '<limit lower="-1" upper="1.5" effort="1" velocity="1"/>'
XACRO = '<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{}</robot>'


def joint(name, parent, child, inside="", kind="revolute"):
    return f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{inside}</joint>'


def robot(*joints, links="abc"):
    return f"""<robot name="r">{"".join(f'<link name="{link}"/>' for link in links)}{"".join(joints)}</robot>"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="robot.urdf"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def assert_agrees_with_yourdfpy(path):
    """For the chain to every link that a joint moves."""
    import yourdfpy

    root = ElementTree.fromstring(
        xacro.process_file(str(path)).toxml() if path.suffix == ".xacro" else path.read_bytes()
    )
    for transmission in root.findall("transmission"):
        root.remove(transmission)
    outside = yourdfpy.URDF.load(io.BytesIO(ElementTree.tostring(root)), load_meshes=False)
    tree, moved = read_urdf(path), set()
    for _ in tree.joints:
        moved |= {each.child for each in tree.joints if each.kind != "fixed" or each.parent in moved}
    assert moved
    for link in sorted(moved):
        chain = Chain(tree, link)
        for q in random_joints(chain, 3):
            outside.update_cfg(dict(zip(chain.joint_names, q, strict=True)))
            np.testing.assert_allclose(chain.forward(q), outside.get_transform(link, chain.base), atol=1e-8)


@pytest.mark.parametrize("path", sorted(SHARED.glob("urdf/*.urdf*")), ids=lambda path: path.name)
def test_real_robots_agree_with_an_outside_library(path):
    assert_agrees_with_yourdfpy(path)


def test_every_kind_of_joint_agrees_with_an_outside_library(write):
    follows = '<mimic joint="turn" multiplier="-0.5" offset="0.2"/><axis xyz="0 -1 0"/>'
    text = robot(
        joint("follow", "d", "e", f'<origin xyz="0 0.1 0"/>{follows}{RANGE}'),
        joint("turn", "a", "b", f'<origin xyz="0.1 0.2 0.3" rpy="0.3 -1.1 2"/><axis xyz="0 0.6 0.8"/>{RANGE}'),
        joint("slide", "b", "c", f'<origin rpy="0 1.5708 0"/>{RANGE}', "prismatic"),
        joint("spin", "c", "d", '<axis xyz="0 0 -1"/>', "continuous"),
        joint("tool", "e", "f", '<origin xyz="0.05 0 0" rpy="1 2 3"/><axis xyz="0 0 0"/>', "fixed"),
        joint("branch", "b", "g", RANGE),
        links="abcdefg",
    )
    assert_agrees_with_yourdfpy(write(text))


def test_defaults_masses_and_mimics_of_mimics(write):
    text = robot(
        '<link name="e"><inertial><origin xyz="1 2 3"/><mass value="0.5"/></inertial></link>',
        joint("bare", "a", "b"),
        joint("half", "b", "c", '<limit upper="2"/><axis xyz="0 0 5"/><mimic joint="bare" multiplier="2" offset="1"/>'),
        joint("third", "c", "d", '<limit effort="1" velocity="1"/><mimic joint="half" multiplier="3"/>'),
        joint("spin", "d", "e", RANGE, "continuous"),
        links="abcd",
    )
    tree = read_urdf(write('\n<?xml version="1.0"?>' + text))
    bare, half, third, spin = tree.joints
    assert (bare.xyz, bare.rpy, bare.axis) == ((0, 0, 0), (0, 0, 0), (1, 0, 0))
    assert (half.lower, half.upper, half.axis) == (0, 2, (0, 0, 1))
    assert bare.upper == third.upper == spin.upper == math.inf
    assert third.mimic == Mimic("bare", 6, 3)
    assert tree.masses == {"e": Mass(0.5, (1, 2, 3))}


@pytest.mark.parametrize("kind", ["floating", "planar"])
def test_a_free_joint_matters_only_on_the_chain(write, kind):
    path = write(robot(joint("free", "a", "b", kind=kind), joint("j", "b", "c")))
    assert Chain.from_urdf(path, "c", base="b").joint_names == ["j"]
    with pytest.raises(InputError, match="free"):
        Chain.from_urdf(path, "c")


def test_a_robot_may_stand_far_from_its_worlds_origin(write):
    path = write(robot(joint("place", "world", "b", '<origin xyz="50 0 0"/>', "fixed"), joint("j", "b", "c")))
    assert Chain.from_urdf(path).forward([0])[0, 3] == pytest.approx(50)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("<robot><link></robot>", "line 1"),
        ("<sdf/>", "starts with <sdf>"),
        ('<!DOCTYPE r [<!ENTITY a "b">]><robot name="&a;"/>', "DOCTYPE"),
        (robot(), "no <joint>"),
        (robot(joint("j", "a", "b"), joint("k", "b", "a")), "cycle among joints j, k"),
        (robot(joint("j", "a", "c"), joint("k", "b", "c")), "'c' has two parents"),
        (robot(joint("j", "a", "b"), joint("k", "c", "d"), links="abcd"), "separate pieces"),
        (robot(joint("j", "a", "b"), joint("j", "b", "c")), "2 joints named 'j'"),
        (robot(joint("j", "a", "z")), "link 'z'"),
        (robot(joint("j", "a", "b", kind="ball")), "type 'ball'"),
        (robot('<joint name="j" type="fixed"><parent link="a"/></joint>'), "<child> needs link"),
        (robot(joint("j", "a", "b", '<origin xyz="0,1 0 0"/>')), "'j': xyz=\"0,1 0 0\""),
        (robot(joint("j", "a", "b", '<origin xyz="1 2"/>')), "three numbers"),
        (robot(joint("j", "a", "b", '<origin rpy="nan 0 0"/>')), "three numbers"),
        (robot(joint("j", "a", "b", '<Origin xyz="1 0 0"/>')), "lower case"),
        (robot(joint("j", "a", "b", '<origin xzy="1 0 0"/>')), "xzy"),
        (robot(joint("j", "a", "b", '<origin xyz="1 0 0"/><origin rpy="1 0 0"/>')), "Keep one"),
        (robot(joint("j", "a", "b", '<axis xyz="0 0 0"/>')), "axis is zero"),
        (robot(joint("j", "a", "b", '<limit lower="1" upper="-1"/>')), "no range"),
        (robot(joint("j", "a", "b", '<limit lower="-90" upper="90"/>')), "in degrees"),
        (robot(joint("j", "a", "b", '<mimic joint="j"/>')), "mimics itself"),
        (robot(joint("j", "a", "b", '<mimic joint="k"/>')), "mimics 'k'"),
        (robot(joint("j", "a", "b"), joint("k", "b", "c", '<origin xyz="0 0 80"/>')), "in millimetres"),
        (XACRO.format('<link name="${missing}"/>'), "missing"),
        (XACRO.format('<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>'), "recursion"),
        (XACRO.format('<xacro:include filename="$(find absent_package)/a.xacro"/>'), "absent_package"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(write, text, complaint):
    with pytest.raises(InputError, match=rf"robot\.urdf: .*{complaint}"):
        read_urdf(write(text))


def test_xacro_finds_packages_without_ros(write):
    macro = joint("j", "a", "b", '<origin xyz="${2 * length} 0 0"/>')
    write(XACRO.format(f'<xacro:macro name="arm" params="length">{macro}</xacro:macro>'), "parts/urdf/arm.xacro")
    body = '<xacro:include filename="$(find parts)/urdf/arm.xacro"/>'
    body += '<link name="a"/><link name="b"/><xacro:arm length="0.1"/>'
    assert read_urdf(write(XACRO.format(body), "mine/urdf/robot.xacro")).joints[0].xyz == (0.2, 0, 0)


def test_limits_on_size_and_on_expansion_time(write, monkeypatch):
    doubling = "".join(f'<xacro:macro name="m{n + 1}"><xacro:m{n}/><xacro:m{n}/></xacro:macro>' for n in range(40))
    monkeypatch.setattr(xacro_process, "TIME_LIMIT_S", 0.3)
    with pytest.raises(InputError, match="still expanding"):
        read_urdf(write(XACRO.format(f'<xacro:macro name="m0"><a/></xacro:macro>{doubling}<xacro:m40/>')))
    monkeypatch.setattr(urdf, "MAX_BYTES", 50)
    with pytest.raises(InputError, match="larger than the limit"):
        read_urdf(write(robot(joint("j", "a", "b"))))


def test_a_flood_of_tags_is_refused_before_it_is_parsed(write):
    with pytest.raises(InputError, match="500,000 tags"):
        read_urdf(write(robot("<a/>" * 500_000)))


ARM = joint("swing", "a", "b", RANGE) + joint("end", "b", "c", '<origin xyz="0 0.1 0"/>', "fixed")
FLAWS = [
    joint("j", "b", "d", '<limit lower="1" upper="-1"/>'),
    joint("j", "b", "d", '<limit lower="-90" upper="90"/>'),
    joint("j", "b", "d", '<axis xyz="0 0 0"/>'),
    joint("j", "b", "d", '<origin xyz="0 0 80"/>'),
    joint("j", "b", "d", '<origin xyz="${length} 0 0"/>'),
    joint("j", "b", "d", '<mimic joint="absent"/>'),
    joint("j", "b", "d", '<mimic joint="k"/>') + joint("k", "b", "e", '<axis xyz="none"/>'),
    joint("j", "b", "d", kind="ball"),
    joint("j", "typo", "d"),
    joint("j", "b", "d") + joint("k", "a", "d"),
    joint("j", "b", "d") + joint("j", "b", "e"),
    joint("j", "e", "d") + joint("k", "d", "e"),
    '<joint type="revolute"><child link="d"/></joint>',
]


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_refuses_only_the_chains_that_it_is_on(flaw):
    text = robot(ARM, flaw, links="abcde")
    np.testing.assert_allclose(Chain.from_urdf(text, "c").forward([0.5])[1:3, 3], (0.0877583, 0.0479426), atol=1e-7)
    with pytest.raises(InputError, match=r"URDF text: .*(joint|xacro)"):
        Chain.from_urdf(text, "d")


@pytest.mark.parametrize(
    "extra",
    [
        '<gazebo><sensor:ray name="range"/></gazebo>',
        '<link name="d"><visual><xacro:paint/></visual></link>',
        '<link name="d"><visual><mesh filename="${meshes}/d.stl"/></visual></link>',
    ],
)
def test_undeclared_prefixes_and_leftover_macros_outside_the_joints_are_ignored(write, extra):
    assert Chain.from_urdf(write(robot(ARM, extra))).joint_names == ["swing"]


def test_a_flaw_that_could_cut_a_chain_short_needs_that_end_named():
    macro, misspelt = robot(ARM, "<xacro:gripper/>"), robot(joint("j", "z", "typo"), ARM, links="zabc")
    assert Chain.from_urdf(macro, "c").tip == Chain.from_urdf(misspelt, "c", base="a").tip == "c"
    with pytest.raises(InputError, match="xacro cannot expand"):
        Chain.from_urdf(macro)
    with pytest.raises(InputError, match="'typo', which has no <link>"):
        Chain.from_urdf(misspelt, "c")


def test_a_bad_mass_refuses_only_the_torque_aim():
    chain = Chain.from_urdf(robot(ARM, '<link name="c"><inertial><mass value="heavy"/></inertial></link>', links="ab"))
    with pytest.raises(InputError, match="heavy"):
        Solver(chain, aim="torque")


def test_a_floating_tip_names_its_parent():
    text = robot(joint("j", "a", "b"), joint("marker", "b", "c", kind="floating"))
    with pytest.raises(InputError, match=r"Use tip='b'\.$"):
        Chain.from_urdf(text)
    assert Chain.from_urdf(text, "b").joint_names == ["j"]


def test_text_reads_as_its_file_would():
    text = robot(ARM).replace("swing", "épaule")
    declared = '<?xml version="1.0" encoding="ISO-8859-1"?>' + text
    macros = XACRO.format('<link name="a"/><link name="b"/>' + joint("${'épaule'}", "a", "b"))
    for source in text, text.encode(), "\ufeff\n " + text, declared, declared.encode("latin-1"), macros:
        assert Chain.from_urdf(source).joint_names == ["épaule"]
    with pytest.raises(InputError, match=r"^URDF text: is not well-formed.{0,100}$"):
        Chain.from_urdf(text + "<" * 5000)
