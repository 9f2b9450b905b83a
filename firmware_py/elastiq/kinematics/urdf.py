"""Reading URDF files. Only what kinematics needs is taken: joints, limits, mimics and masses."""

import codecs
import contextlib
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from elastiq.errors import InputError
from elastiq.files import read_bytes
from elastiq.kinematics.assembly import assemble
from elastiq.kinematics.tree import Joint, JointKind, Mass, Mimic, Tree, Vector
from elastiq.native.once import IMPORTING

Source = str | bytes | Path

MAX_BYTES = 16 * 2**20
MAX_JOINTS = 10_000
MAX_TAGS = 500_000
_DEGREES_SPAN = 45  # whole-number limits this far apart, seven turns, were meant as degrees

_KINDS: dict[str, JointKind] = {
    "revolute": "revolute",
    "continuous": "continuous",
    "prismatic": "prismatic",
    "fixed": "fixed",
    "floating": "fixed",  # these two are listed in `Tree.free_joints`
    "planar": "fixed",
}
_LOOKS = ("visual", "collision")
_ZERO = (0.0, 0.0, 0.0)


def read_urdf(source: Source) -> Tree:
    """Read a URDF or xacro file, or its text. Raises `InputError`, naming the joint or line, for any flaw in it."""
    tree = read_with_flaws(source)
    if flaw := next(
        filter(None, [tree.ends_flaw, *tree.flaws.values(), tree.root_flaw, *tree.mass_flaws.values()]), ""
    ):
        raise InputError(f"{name_of(source)}: {flaw}")
    return tree


def read_with_flaws(source: Source) -> Tree:
    """As `read_urdf`, but a flaw that leaves some chain whole is only noted in the tree."""
    text = _text(source)
    path = Path(os.fsdecode(source)) if text is None else None
    data = read_bytes(path, MAX_BYTES) if path else text or b""
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES / 2**20:g} MB. Check that it is the right text.")
        robot = _parse(data)
        if not _uses_xacro(robot):
            return _tree(robot)
        try:
            expanded = _expand(path, data)
        except InputError as error:
            return _unexpanded_tree(robot, str(error))
        return _tree(_parse(expanded))
    except InputError as error:
        raise InputError(f"{name_of(source)}: {error}") from None


def read_robot_tag(path: Path) -> Element:
    """A file's XML, with its macros expanded as far as they can be."""
    data = read_bytes(path, MAX_BYTES)
    try:
        robot = _parse(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    with contextlib.suppress(InputError):  # what is left unexpanded is refused where it is read
        return _parse(_expand(path, data)) if _uses_xacro(robot) else robot
    return robot


def name_of(source: Source) -> str:
    """For messages."""
    return os.fsdecode(source) if _text(source) is None else "URDF text"


def _text(source: Source) -> bytes | None:
    """The XML, if `source` is that rather than a path."""
    if isinstance(source, os.PathLike):
        return None
    if not isinstance(source, str | bytes):
        raise InputError(f"Give a URDF's path or its text, not a {type(source).__name__}.")
    data = source if isinstance(source, bytes) else source.encode(errors="surrogatepass")
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    if not data:
        raise InputError("The URDF is an empty string. Give its path or its text.")
    if not data.startswith(b"<") and b"<robot" not in data:
        return None
    return data if isinstance(source, bytes) else re.sub(rb"^<\?xml[^>]*>", b"", data)  # its encoding no longer holds


def _expand(path: Path | None, data: bytes) -> bytes:
    with IMPORTING:
        import tempfile

        import psutil  # noqa: F401  `expand` needs it, and as its own child's script it imports little at the top

        from elastiq.kinematics.xacro_process import expand

    if path:
        return expand(path, MAX_BYTES)
    with tempfile.TemporaryDirectory(prefix="elastiq-") as folder:
        (path := Path(folder) / "text.xacro").write_bytes(data)
        return expand(path, MAX_BYTES)


def _refuse_doctype(*_: object) -> None:
    """Entities can only be declared in a DOCTYPE, so refusing it rules out their expansion."""
    raise InputError("has a <!DOCTYPE>, which URDF does not use. Delete it, and write out any entities.")


def _parse(data: bytes) -> Element:
    """Without namespaces, as ROS reads it: simulators' tags often have a prefix that nothing declares."""
    if data.count(b"<") > MAX_TAGS:
        raise InputError(f"has more than the limit of {MAX_TAGS:,} tags. Check that it is the right file.")
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.StartDoctypeDeclHandler = _refuse_doctype
    try:
        parser.Parse(data.lstrip(), True)  # XML forbids blank lines before its declaration, but pasted files have them
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"is not well-formed XML: {error}. Mend it there, and save it as UTF-8.") from None
    root = builder.close()
    prefix, _, name = root.tag.rpartition(":")
    if name != "robot":
        raise InputError(f"starts with <{root.tag}>, and a URDF starts with <robot>. Export the model as URDF.")
    for element in root.iter() if prefix else ():
        element.tag = element.tag.removeprefix(f"{prefix}:")
    return root


def _uses_xacro(element: Element) -> bool:
    return any(
        each.tag.startswith("xacro:") or any("${" in value for value in each.attrib.values()) for each in element.iter()
    )


def _unexpanded_tree(robot: Element, failure: str) -> Tree:
    """What is written out in a file that xacro cannot expand, as when a macro for a colour was left in an export."""
    joints = robot.findall("joint")
    if all(map(_uses_xacro, joints)):
        raise InputError(failure)
    tree = _tree(robot)
    flaws = {**tree.flaws, **{tag.get("name", ""): failure for tag in joints if _uses_xacro(tag)}}
    unweighed = (
        link for link in robot.findall("link") if any(_uses_xacro(tag) for tag in link if tag.tag not in _LOOKS)
    )
    mass_flaws = {**tree.mass_flaws, **{link.get("name", ""): failure for link in unweighed}}
    hides_joints = any(tag.tag.startswith("xacro:") for tag in robot)
    return replace(tree, flaws=flaws, mass_flaws=mass_flaws, ends_flaw=failure if hides_joints else tree.ends_flaw)


def _tree(robot: Element) -> Tree:
    joint_tags, link_tags = robot.findall("joint"), robot.findall("link")
    if not joint_tags:
        raise InputError("has no <joint>. If it only defines macros, give the file that uses them.")
    if len(joint_tags) > MAX_JOINTS:
        raise InputError(f"has {len(joint_tags)} joints, and the limit is {MAX_JOINTS}.")
    joints, flaws, masses, mass_flaws = [], dict[str, str](), {}, {}
    for number, tag in enumerate(joint_tags, 1):
        try:
            joints.append(_joint(tag))
        except InputError as error:
            joints.append(_placeholder(tag, number))
            flaws.setdefault(joints[-1].name, str(error))
    for tag in link_tags:
        try:
            if mass := _mass(tag, name := _attribute(tag, "name", "a <link>")):
                masses[name] = mass
        except InputError as error:
            mass_flaws[tag.get("name", "")] = str(error)
    tree = assemble(joints, [tag.attrib["name"] for tag in link_tags if tag.get("name")], flaws)
    free = frozenset(tag.get("name", "") for tag in joint_tags if _type(tag) in ("floating", "planar"))
    return replace(tree, masses=masses, free_joints=free, mass_flaws=mass_flaws)


def _placeholder(tag: Element, number: int) -> Joint:
    """Keeps a joint's place in the tree when it cannot be read."""
    name, ends = tag.get("name") or f"number {number}", {end.tag.lower(): end.get("link") for end in tag}
    parent, child = (ends.get(end) or f"the {end} of {name}" for end in ("parent", "child"))
    return Joint(name, "fixed" if _type(tag) == "fixed" else "continuous", parent, child)


def _type(tag: Element) -> str:
    return tag.get("type", "").strip().lower()


def _joint(tag: Element) -> Joint:
    name = _attribute(tag, "name", "a <joint>")
    where = f"joint {name!r}"
    if _type(tag) not in _KINDS:
        raise InputError(f"{where} has type {tag.get('type', '')!r}. Use one of: {', '.join(_KINDS)}.")
    kind = _KINDS[_type(tag)]
    parent, child = (_attribute(_only(tag, end, where), "link", f"{where}: <{end}>") for end in ("parent", "child"))
    origin = _only(tag, "origin", where)
    joint = Joint(name, kind, parent, child, _vector(origin, "xyz", where), _vector(origin, "rpy", where))
    if kind == "fixed":
        return joint
    x, y, z = _vector(_only(tag, "axis", where), "xyz", where, default=(1.0, 0.0, 0.0))
    if (length := math.hypot(x, y, z)) < 1e-9:
        raise InputError(f'{where} moves, but its axis is zero. Give a direction, such as <axis xyz="0 0 1"/>.')
    lower, upper = _limits(_only(tag, "limit", where), kind, where)
    axis = (x / length, y / length, z / length)
    return replace(joint, axis=axis, lower=lower, upper=upper, mimic=_mimic(_only(tag, "mimic", where), where))


def _limits(tag: Element | None, kind: JointKind, where: str) -> tuple[float, float]:
    # CAD exporters leave out the range of a joint that was given none. URDF's own default would lock it at zero.
    if kind == "continuous" or tag is None or not {"lower", "upper"} & tag.attrib.keys():
        return -math.inf, math.inf
    lower, upper = (numbers(tag, end, where, (0.0,), allow_infinite=True)[0] for end in ("lower", "upper"))
    if lower > upper or lower == math.inf or upper == -math.inf:
        raise InputError(f"{where} has no range between its lower limit {lower:g} and upper limit {upper:g}.")
    whole_degrees = all(abs(end) <= 360 and end % 1 == 0 for end in (lower, upper))
    if kind == "revolute" and whole_degrees and upper - lower >= _DEGREES_SPAN:
        raise InputError(
            f"{where} turns from {lower:g} to {upper:g} rad. Are those in degrees? URDF angles are in radians; "
            'a joint with no ends has type="continuous".'
        )
    return lower, upper


def _mimic(tag: Element | None, where: str) -> Mimic | None:
    if tag is None:
        return None
    (multiplier,), (offset,) = numbers(tag, "multiplier", where, (1.0,)), numbers(tag, "offset", where, (0.0,))
    return Mimic(_attribute(tag, "joint", f"{where}: <mimic>"), multiplier, offset)


def _mass(link: Element, name: str) -> Mass | None:
    where = f"link {name!r}"
    (kilograms,) = numbers(link.find("inertial/mass"), "value", where, (0.0,))
    if kilograms < 0:
        raise InputError(f"{where} has a negative mass, {kilograms:g}.")
    return Mass(kilograms, _vector(link.find("inertial/origin"), "xyz", where)) if kilograms else None


def _only(joint: Element, name: str, where: str) -> Element | None:
    """A joint's one tag of this name. A slip such as <Origin> would otherwise read as a silent zero."""
    found = [tag for tag in joint if tag.tag.lower() == name]
    if any(tag.tag != name or any(key != key.lower() for key in tag.attrib) for tag in found):
        raise InputError(f"{where}: write <{name}> and its attributes in lower case.")
    if name == "origin" and (unknown := [key for tag in found for key in tag.attrib if key not in ("xyz", "rpy")]):
        raise InputError(f"{where}: <origin> takes xyz and rpy, and no {unknown[0]}.")
    if any(tag.attrib != found[0].attrib for tag in found):
        raise InputError(f"{where} has {len(found)} <{name}> tags that differ. Keep one.")
    return found[0] if found else None


def _attribute(tag: Element | None, name: str, where: str) -> str:
    if tag is None or not tag.get(name):
        raise InputError(f'{where} needs {name}="...".')
    return tag.attrib[name]


def _vector(tag: Element | None, name: str, where: str, default: Vector = _ZERO) -> Vector:
    x, y, z = numbers(tag, name, where, default)
    return x, y, z


def numbers(
    tag: Element | None, name: str, where: str, default: tuple[float, ...], allow_infinite: bool = False
) -> tuple[float, ...]:
    if tag is None or name not in tag.attrib:
        return default
    text = tag.attrib[name]
    try:
        values = tuple(map(float, text.split()))
    except ValueError:
        values = ()
    if len(values) != len(default) or any(math.isnan(v) or (math.isinf(v) and not allow_infinite) for v in values):
        wanted = "one number" if len(default) == 1 else "three numbers separated by spaces"
        raise InputError(f'{where}: {name}="{text[:80]}" must be {wanted}, written like 0.25, with no units.')
    return values
