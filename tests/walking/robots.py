"""The presets, and legged robots of other sizes whose files say nothing of masses or gaits."""

import functools
import math
from pathlib import Path

from elastiq.robot.load import parse_robot
from elastiq.robot.presets import find_robot_file

IMU = '\n[imu]\nchip = "{}"\nrpy_deg = [180, 0, 90]\n'


def _copies(mounts, joints=3):
    """Each mount is a left leg's x, y and yaw, and has a mirror image. Each side has a board."""
    text = "format = 1\n[boards.left]\naddress = 0x40\n[boards.right]\naddress = 0x41\n"
    for index, (x, y, yaw) in enumerate(mounts):
        for side, sign in ("left", 1), ("right", -1):
            text += f"[copies.{side}_{index}]\nxyz_mm = [{x}, {sign * y}, 0]\nrpy_deg = [0, 0, {sign * yaw}]\n"
            text += f'mirror = {str(sign < 0).lower()}\nboard = "{side}"\nfirst_channel = {joints * index}\n'
    return text


def _leg(joints, foot_mm, servo):
    """Each joint is its name, place, axis and range, and its angles at park and when standing."""
    text, parent = "", ""
    for channel, (name, xyz, axis, (low, high), _, _) in enumerate(joints):
        text += f'[joints."*_{name}"]\n{parent}xyz_mm = {xyz}\naxis = {axis}\nrange = [{low}, {high}]\n'
        half_us = 5.5 * (high - low)
        text += f'[servos."*_{name}"]\nchannel = {channel}\n{servo}\n'
        text += f"points = [[{low}, {1500 - half_us}], [{high}, {1500 + half_us}]]\n"
        parent = f'parent = "*_{name}"\n'
    text += f'[joints."*_foot"]\nkind = "fixed"\n{parent}xyz_mm = {foot_mm}\n[limbs."*"]\ntip = "*_foot"\n'
    for pose, column in ("park", 4), ("stand", 5):
        text += f"[poses.{pose}]\n" + "".join(f'"*_{joint[0]}" = {joint[column]}\n' for joint in joints)
    return text


def dog(size, servo, mounts=((120, 50, 0), (-120, 50, 0))):
    joints = [
        ("hip", [0, 0, 0], [1, 0, 0], (-35, 35), 0, 0),
        ("thigh", [0, 40 * size, 0], [0, 1, 0], (-30, 110), 68, 42),
        ("knee", [0, 0, -120 * size], [0, 1, 0], (-150, -15), -136, -84),
    ]
    return _copies([(x * size, y * size, yaw) for x, y, yaw in mounts]) + _leg(joints, [0, 0, -120 * size], servo)


def spider(size, servo, mounts):
    joints = [
        ("coxa", [0, 0, 0], [0, 0, -1], (-50, 50), 0, 0),
        ("femur", [35 * size, 0, 0], [0, -1, 0], (-60, 85), 55, 10),
        ("tibia", [70 * size, 0, 0], [0, -1, 0], (-70, 70), -38, -10),
    ]
    return _copies([(x * size, y * size, yaw) for x, y, yaw in mounts]) + _leg(joints, [0, 0, -110 * size], servo)


def horse(servo):
    """Each leg has a joint to spare."""
    joints = [
        ("hip", [0, 0, 0], [1, 0, 0], (-35, 35), 0, 0),
        ("thigh", [0, 40, 0], [0, 1, 0], (-80, 30), -55, -35),
        ("knee", [0, 0, -70], [0, 1, 0], (20, 150), 120, 75),
        ("ankle", [0, 0, -100], [0, 1, 0], (-130, -10), -110, -65),
    ]
    return _copies([(120, 50, 0), (-120, 50, 0)], 4) + _leg(joints, [0, 0, -60], servo)


def starfish(legs, servo):
    text = "format = 1\n[boards.main]\npwm_hz = 200\n"
    for leg, angle in enumerate(math.tau * leg / legs for leg in range(legs)):
        text += f"[copies.leg_{leg}]\nxyz_mm = [{80 * math.cos(angle)}, {80 * math.sin(angle)}, 0]\n"
        text += f"rpy_deg = [0, 0, {math.degrees(angle)}]\nfirst_channel = {3 * leg}\n"
    return text + spider(1.0, servo, []).removeprefix(_copies([]))


QUICK = "max_speed_dps = 350\nmax_accel_dps2 = 6000"
MICRO = "max_speed_dps = 600\nmax_accel_dps2 = 12000\nstall_torque_nm = 0.3"
FILES = {
    "spotmicro": find_robot_file("spotmicro").read_text(),
    "hexapod": find_robot_file("hexapod").read_text(),
    "big_dog": dog(1.3, QUICK + "\nstall_torque_nm = 3.5"),
    "octopod": spider(1.2, QUICK, [(110, 50, 35), (40, 70, 72), (-40, 70, 108), (-110, 50, 145)]),
    "small_spider": spider(0.65, MICRO, [(65, 65, 45), (-65, 65, 135)]),
    "horse": horse(QUICK),
    "starfish": starfish(5, QUICK),
    "slow_dog": dog(0.9, ""),  # with the servos' default limits
}


@functools.cache
def legged(name, extra=""):
    return parse_robot(FILES[name] + extra, Path(f"{name}.toml"))
