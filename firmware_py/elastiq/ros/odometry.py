"""Where a walking robot is. It is reckoned from the feet's motion, so it drifts as they slip."""

import math
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import TransformStamped

from elastiq.gcode.reports import Status

Publish = Callable[[Status, Any], None]  # with a stamp


def odometry_publisher(node: Any, base_link: str) -> Publish:
    from nav_msgs.msg import Odometry

    publisher = node.create_publisher(Odometry, "odom", 10)

    def publish(status: Status, stamp: Any) -> None:
        message = _stamped(Odometry(), stamp, base_link)
        pose, twist = message.pose.pose, message.twist.twist
        _place(pose.position, pose.orientation, status)
        twist.linear.x, twist.linear.y, twist.angular.z = status.velocity or (0.0, 0.0, 0.0)
        publisher.publish(message)

    return publish


def transform_publisher(node: Any, base_link: str) -> Publish:
    from tf2_msgs.msg import TFMessage

    publisher = node.create_publisher(TFMessage, "/tf", 10)

    def publish(status: Status, stamp: Any) -> None:
        message = _stamped(TransformStamped(), stamp, base_link)
        _place(message.transform.translation, message.transform.rotation, status)
        publisher.publish(TFMessage(transforms=[message]))

    return publish


def _stamped(message: Any, stamp: Any, base_link: str) -> Any:
    message.header.stamp, message.header.frame_id, message.child_frame_id = stamp, "odom", base_link
    return message


def _place(position: Any, turn: Any, status: Status) -> None:
    position.x, position.y, heading = status.odometry or (0.0, 0.0, 0.0)
    turn.w, turn.z = math.cos(heading / 2), math.sin(heading / 2)
