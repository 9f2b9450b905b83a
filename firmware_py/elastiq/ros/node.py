"""The node: the robot's description and joint states, its services, and a controller for each part."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import rclpy
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup, ReentrantCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger

from elastiq.client import Client
from elastiq.robot.description import base_link, urdf_text
from elastiq.robot.model import Robot
from elastiq.ros.controllers import JointController, LimbController
from elastiq.ros.driver import PERIOD_S, REFUSALS, Driver
from elastiq.ros.odometry import Publish, odometry_publisher, transform_publisher
from elastiq.ros.walking import Walking

THREADS = 8  # a trajectory holds one, as does the one that replaces it; a stop must always find another


def run_node(robot: Robot, client: Client, ros_arguments: Sequence[str]) -> None:
    """Until Ctrl-C, or the link is lost."""
    rclpy.init(args=["elastiq", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    node, executor = rclpy.create_node("elastiq"), MultiThreadedExecutor(THREADS)
    driver = Driver(client, lambda text: node.get_logger().warning(text, throttle_duration_sec=1.0))
    with contextlib.ExitStack() as running:
        running.callback(rclpy.try_shutdown)
        running.callback(executor.shutdown, timeout_sec=1.0)
        running.callback(driver.close)
        _RobotNode(node, robot, client, driver)
        executor.add_node(node)
        node.get_logger().info(f"{robot.name} is ready. Nothing moves until {node.get_fully_qualified_name()}/enable")
        executor.spin()


class _RobotNode:
    def __init__(self, node: Any, robot: Robot, client: Client, driver: Driver) -> None:
        self._node, self._client, self._driver = node, client, driver
        self._places: list[Publish] = []
        for_late_joiners = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_publisher(String, "robot_description", for_late_joiners).publish(String(data=urdf_text(robot)))
        self._joint_states = node.create_publisher(JointState, "joint_states", 10)
        node.create_timer(PERIOD_S, self._tick, MutuallyExclusiveCallbackGroup())

        for limb in robot.limbs:
            LimbController(node, client, driver, limb)
        groups = {name: [name] for name in client.info().plain_servos} | {"robot": list(robot.joint_names)}
        for name in groups.keys() - {limb.name for limb in robot.limbs}:
            JointController(node, client, driver, name, groups[name])
        if client.status().odometry is not None:
            Walking(node, client, driver)
            for topic, publisher in ("odom", odometry_publisher), ("/tf", transform_publisher):
                try:
                    self._places.append(publisher(node, base_link(robot)))
                except ModuleNotFoundError as error:  # it can still be driven about
                    node.get_logger().warning(f"{topic} is not published: ROS's {error.name} is not installed")

        services = {"enable": driver.enable, "stop": driver.stop, "release": driver.release}
        for name, action in (services | {"emergency_stop": client.emergency_stop}).items():
            node.create_service(Trigger, f"~/{name}", partial(_serve, action), callback_group=ReentrantCallbackGroup())

    def _tick(self) -> None:
        status, message = self._client.status(), JointState()
        message.header.stamp = self._node.get_clock().now().to_msg()
        message.name, message.position = list(status.joints), list(status.joints.values())
        self._joint_states.publish(message)
        for publish in self._places:
            publish(status, message.header.stamp)
        self._driver.send_live(status)


def _serve(action: Callable[[], None], _: Any, response: Any) -> Any:
    try:
        action()
        response.success = True
    except REFUSALS as refusal:
        response.message = str(refusal)
    return response
