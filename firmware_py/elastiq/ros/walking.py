"""Walking by `cmd_vel`."""

from functools import partial
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time

from elastiq.client import Client
from elastiq.ros.driver import Driver

SILENCE_S = 0.5  # as in ros2_control's drive controllers
DISCOVERY_S = 0.1
_TYPES = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}


class Walking:
    def __init__(self, node: Any, client: Client, driver: Driver) -> None:
        self._node, self._client, self._driver = node, client, driver
        self._subscription: Any = None
        node.create_timer(DISCOVERY_S, self._match_publishers)

    def _match_publishers(self) -> None:
        """A node can take a topic as only one type at a time, and ROS's releases disagree on this one's."""
        node, topic = self._node, self._node.resolve_topic_name("cmd_vel")
        offered = [
            _TYPES[each.topic_type] for each in node.get_publishers_info_by_topic(topic) if each.topic_type in _TYPES
        ]
        if offered and (self._subscription is None or self._subscription.msg_type not in offered):
            if self._subscription is not None:
                node.destroy_subscription(self._subscription)
            self._subscription = node.create_subscription(offered[0], topic, self._take, qos_profile_sensor_data)

    def _take(self, message: Any) -> None:
        twist = getattr(message, "twist", message)
        stamp_ns = Time.from_msg(message.header.stamp).nanoseconds if twist is not message else 0
        if stamp_ns and (age_s := (self._node.get_clock().now().nanoseconds - stamp_ns) / 1e9) > SILENCE_S:
            text = f"cmd_vel is stamped {age_s:.1f} s ago, and is ignored; check that the clocks agree"
            self._node.get_logger().warning(text, throttle_duration_sec=5.0)
            return
        self._driver.keep_sending(
            partial(self._client.walk, twist.linear.x, twist.linear.y, twist.angular.z), SILENCE_S
        )
