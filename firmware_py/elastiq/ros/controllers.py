"""A group of joints as a ROS controller: FollowJointTrajectory, JointTrajectory, and a limb's Cartesian targets."""

import math
import re
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from geometry_msgs.msg import PointStamped, PoseStamped
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.time import Time
from trajectory_msgs.msg import JointTrajectory

from elastiq.arrays import Floats
from elastiq.client import Client
from elastiq.gcode.reports import Status
from elastiq.kinematics.frames import rotation_from_quaternion, rpy_from_rotation
from elastiq.robot.model import Limb
from elastiq.ros.driver import Driver, Failed, Trajectory

STREAMED_S = 0.25  # a trajectory this short is one of a stream, as MoveIt Servo sends them
QUEUE = 1  # reliable, since a command may be sent only once


def controller_name(part: str) -> str:
    """ROS names hold only letters, digits and single underscores, and start with no digit."""
    return re.sub(r"[^A-Za-z0-9]+|^(?=\d)", "_", f"{part}_controller")


class JointController:
    def __init__(self, node: Any, client: Client, driver: Driver, part: str, joints: Sequence[str]) -> None:
        self._node, self._client, self._driver = node, client, driver
        self._name, self._joints = controller_name(part), joints
        self._action = ActionServer(
            node,
            FollowJointTrajectory,
            f"{self._name}/follow_joint_trajectory",
            self._execute,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )
        node.create_subscription(JointTrajectory, f"{self._name}/joint_trajectory", self._take, QUEUE)

    def _read(self, message: Any, lateness_allowed_s: float = math.inf) -> Trajectory:
        stamp_ns = Time.from_msg(message.header.stamp).nanoseconds
        trajectory = Trajectory(
            message.joint_names,
            [Duration.from_msg(point.time_from_start).nanoseconds / 1e9 for point in message.points],
            [list(point.positions) for point in message.points],
            stamp_ns and (stamp_ns - self._node.get_clock().now().nanoseconds) / 1e9,
            lateness_allowed_s,
        )
        trajectory.require_valid(self._joints)
        return trajectory

    def _execute(self, goal: Any) -> Any:
        request, result = goal.request, FollowJointTrajectory.Result()
        names = request.trajectory.joint_names

        def tell(played_s: float, wanted: Floats, status: Status) -> None:
            feedback, actual = (
                FollowJointTrajectory.Feedback(joint_names=names),
                [status.joints[name] for name in names],
            )
            feedback.header.stamp = self._node.get_clock().now().to_msg()
            points = feedback.desired, feedback.actual, feedback.error
            for point, positions in zip(points, (wanted, np.array(actual), wanted - actual), strict=True):
                point.positions, point.time_from_start = positions.tolist(), Duration(seconds=played_s).to_msg()
            goal.publish_feedback(feedback)

        try:
            allowed_s = Duration.from_msg(request.goal_time_tolerance).nanoseconds / 1e9 or math.inf
            trajectory = self._read(request.trajectory, allowed_s)
            self._driver.follow(self._name, trajectory, lambda: bool(goal.is_cancel_requested), tell)
        except Failed as failure:
            if goal.is_cancel_requested:
                goal.canceled()
            else:
                self._node.get_logger().warning(f"{self._name}: {failure}")
                result.error_code, result.error_string = int(failure.code), str(failure)
                goal.abort()
        else:
            goal.succeed()
        return result

    def _take(self, message: Any) -> None:
        if not message.points:  # ROS's way to say stop
            self._driver.give_up(self._name)
            return
        try:
            trajectory = self._read(message)
        except Failed as failure:
            self._warn(failure)
            return
        if trajectory.times_s[-1] <= STREAMED_S:
            joints = dict(zip(trajectory.joints, trajectory.rows[-1], strict=True))
            self._driver.keep_sending(partial(self._client.stream_joints, joints), STREAMED_S)
        else:
            threading.Thread(target=self._follow, args=(trajectory,), daemon=True).start()

    def _follow(self, trajectory: Trajectory) -> None:
        try:
            self._driver.follow(self._name, trajectory)
        except Failed as failure:
            self._warn(failure)

    def _warn(self, problem: object) -> None:
        self._node.get_logger().warning(f"{self._name}: {problem}", throttle_duration_sec=1.0)


class LimbController(JointController):
    def __init__(self, node: Any, client: Client, driver: Driver, limb: Limb) -> None:
        super().__init__(node, client, driver, limb.name, limb.chain.joint_names)
        self._limb = limb
        node.create_subscription(PointStamped, f"{self._name}/target_point", self._take_point, QUEUE)
        node.create_subscription(PoseStamped, f"{self._name}/target_pose", self._take_pose, QUEUE)

    def _take_point(self, message: Any) -> None:
        self._head_for(message.header, message.point, ())

    def _take_pose(self, message: Any) -> None:
        turn = message.pose.orientation
        quaternion = np.array([turn.w, turn.x, turn.y, turn.z])
        if self._limb.goal == "position":
            self._head_for(message.header, message.pose.position, ())
        elif abs(math.hypot(*quaternion) - 1.0) < 0.01:
            self._head_for(
                message.header, message.pose.position, rpy_from_rotation(rotation_from_quaternion(quaternion))
            )
        else:
            self._warn("the orientation is no unit quaternion; to keep the tool's, publish on target_point")

    def _head_for(self, header: Any, point: Any, rpy: Sequence[float]) -> None:
        if header.frame_id not in ("", base := self._limb.chain.base):
            self._warn(f"a target must be in the frame {base}, not {header.frame_id}")
            return
        self._driver.keep_sending(partial(self._client.stream, (point.x, point.y, point.z, *rpy), self._limb.name))
