"""The node, the service and these tests are three processes on real ROS. Motion is judged from the service's trace."""

import contextlib
import itertools
import math
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

from elastiq import Client
from tests.service.processes import ELASTIQ, Served
from tests.service.wire import GANTRY, eventually

rclpy = pytest.importorskip("rclpy")
pytestmark = pytest.mark.ros

from action_msgs.msg import GoalStatus  # noqa: E402
from control_msgs.action import FollowJointTrajectory  # noqa: E402
from geometry_msgs.msg import PointStamped, Twist, TwistStamped  # noqa: E402
from nav_msgs.msg import Odometry  # noqa: E402
from rclpy.action import ActionClient  # noqa: E402
from rclpy.duration import Duration  # noqa: E402
from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.qos import DurabilityPolicy, QoSProfile  # noqa: E402
from sensor_msgs.msg import JointState  # noqa: E402
from std_msgs.msg import String  # noqa: E402
from std_srvs.srv import Trigger  # noqa: E402
from tf2_msgs.msg import TFMessage  # noqa: E402
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint  # noqa: E402

Result = FollowJointTrajectory.Result
PERIOD_S = 0.019988
NAMESPACES = (f"/robot{number}" for number in itertools.count())


def done(future):
    eventually(future.done)
    return future.result()


def trajectory(points, joints=("x",)):
    rows = [JointTrajectoryPoint(positions=row, time_from_start=Duration(seconds=t).to_msg()) for t, *row in points]
    return JointTrajectory(joint_names=joints, points=rows)


class Ros:
    def __init__(self, stack, folder, robot):
        self.served, namespace = stack.enter_context(Served(folder, robot=robot)), next(NAMESPACES)
        command = [*ELASTIQ, "ros", robot, "--to", self.served.socket, "--ros-args", "-r", f"__ns:={namespace}"]
        self.process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(self.process.kill)
        rclpy.init()
        stack.callback(rclpy.shutdown)
        self.node, executor = rclpy.create_node("test", namespace=namespace), SingleThreadedExecutor()
        executor.add_node(self.node)
        (spinner := threading.Thread(target=executor.spin)).start()
        stack.callback(spinner.join)
        stack.callback(executor.shutdown)
        self.client, self.feedback = stack.enter_context(Client(self.served.socket)), []
        self.states = self.listen(JointState, "joint_states")
        eventually(lambda: self.states or self.process.poll() is not None, 120)
        assert self.states, self.process.stderr.read()

    def listen(self, kind, topic, qos=10):
        self.node.create_subscription(kind, topic, (heard := []).append, qos)
        return heard

    def publisher(self, kind, topic):
        publisher = self.node.create_publisher(kind, topic, 10)
        eventually(publisher.get_subscription_count)
        return publisher

    def call(self, name):
        service = self.node.create_client(Trigger, f"elastiq/{name}")
        assert service.wait_for_service(30)
        assert done(service.call_async(Trigger.Request())).success

    def send(self, message, controller="head", **fields):
        action = ActionClient(self.node, FollowJointTrajectory, f"{controller}_controller/follow_joint_trajectory")
        assert action.wait_for_server(30)
        goal = FollowJointTrajectory.Goal(trajectory=message, **fields)
        return done(action.send_goal_async(goal, lambda each: self.feedback.append(each.feedback)))

    def comes_to_rest(self):
        eventually(lambda: self.client.status().at_rest)
        self.served.await_ticks(5)


@pytest.fixture
def ros(tmp_path, request):
    with contextlib.ExitStack() as stack:
        yield Ros(stack, tmp_path, getattr(request, "param", GANTRY))


def test_a_trajectory_runs_on_time_and_succeeds(ros):
    description = ros.listen(
        String, "robot_description", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    eventually(lambda: description)
    assert '<joint name="hook"' in description[0].data
    assert "servos are off" in done(ros.send(trajectory([(1, 0.01)])).get_result_async()).result.error_string
    assert not len(ros.served.x_mm())
    ros.call("enable")
    times_s = np.arange(0, 2.01, 0.1)
    outcome = done(ros.send(trajectory([(t, 0.04 - 0.04 * math.cos(math.pi * t)) for t in times_s])).get_result_async())
    assert (outcome.status, outcome.result.error_code) == (GoalStatus.STATUS_SUCCEEDED, Result.SUCCESSFUL)
    ros.comes_to_rest()
    x_mm = ros.served.x_mm()
    assert x_mm.max() == pytest.approx(80, abs=0.5)
    assert np.count_nonzero(x_mm > 20) * PERIOD_S == pytest.approx(4 / 3, abs=2 * PERIOD_S)
    assert len(ros.feedback) > 10
    assert max(abs(each.error.positions[0]) for each in ros.feedback) < 0.005
    assert max(state.position[0] for state in ros.states) == pytest.approx(0.08, abs=0.005)


def test_a_goal_that_cannot_run_moves_nothing_and_latches_nothing(ros):
    ros.call("enable")
    old = trajectory([(1, 0.01)])
    old.header.stamp.sec = 1
    for message, code, reason in [
        (trajectory([(1, 0.05), (3, 0.15)]), Result.INVALID_GOAL, "outside"),
        (trajectory([(0.1, 0.09)]), Result.INVALID_GOAL, "max_"),
        (trajectory([(0, 0.09), (1, 0.0)]), Result.INVALID_GOAL, "plan again"),
        (trajectory([(1, math.nan)]), Result.INVALID_GOAL, "finite"),
        (trajectory([(2, 0.01), (1, 0.02)]), Result.INVALID_GOAL, "rise"),
        (trajectory([]), Result.INVALID_GOAL, "position"),
        (trajectory([(1, 0.1)], ["hook"]), Result.INVALID_JOINTS, "x, y, z"),
        (old, Result.OLD_HEADER_TIMESTAMP, "stamp"),
    ]:
        outcome = done(ros.send(message).get_result_async())
        assert (outcome.status, outcome.result.error_code) == (GoalStatus.STATUS_ABORTED, code)
        assert reason in outcome.result.error_string
    assert np.ptp(ros.served.x_mm()) == 0
    assert done(ros.send(trajectory([(0.5, 0.3)], ["hook"]), "hook").get_result_async()).result.error_code == 0


@pytest.mark.parametrize("ending", ["cancel", "replace", "stop", "emergency_stop", "late", "SIGKILL", "SIGINT"])
def test_a_trajectory_that_is_cut_short_brakes(ros, ending):
    ros.call("enable")
    tolerance = Duration(seconds=0.1 * (ending == "late")).to_msg()
    goal = ros.send(trajectory([(4 if ending == "late" else 20, 0.09)]), goal_time_tolerance=tolerance)
    ros.served.await_x(1)
    if ending.startswith("SIG"):
        ros.process.send_signal(getattr(signal, ending))
        assert "Traceback" not in ros.process.stderr.read()
    else:
        {
            "cancel": goal.cancel_goal_async,
            "replace": lambda: done(ros.send(trajectory([(1, 0.0)])).get_result_async()),
            "late": ros.client.hold,
        }.get(ending, lambda: ros.call(ending))()
        outcome = done(goal.get_result_async())
        assert outcome.status == (GoalStatus.STATUS_CANCELED if ending == "cancel" else GoalStatus.STATUS_ABORTED)
        assert (outcome.result.error_code == Result.GOAL_TOLERANCE_VIOLATED) == (ending == "late")
    ros.comes_to_rest()
    assert ros.served.x_mm().max() < 60
    if not ending.startswith("SIG"):
        if "stop" in ending:
            assert "enable" in done(ros.send(trajectory([(1, 0.0)])).get_result_async()).result.error_string
            ros.call("enable")
        assert done(ros.send(trajectory([(1, 0.0)])).get_result_async()).status == GoalStatus.STATUS_SUCCEEDED


def test_topics_move_it(ros):
    ros.call("enable")
    target = PointStamped()
    target.point.x, target.point.z = 0.09, -0.09  # further than a stream's timeout would carry it
    ros.publisher(PointStamped, "head_controller/target_point").publish(target)
    eventually(lambda: ros.client.status().tips["head"][:3] == (0.09, 0.0, -0.09))
    joints = ros.publisher(JointTrajectory, "head_controller/joint_trajectory")
    joints.publish(trajectory([(1, 0.0)]))
    eventually(lambda: (status := ros.client.status()).at_rest and status.joints["x"] == 0.0)

    def servo():
        joints.publish(trajectory([(0.02, -0.02)]))
        return ros.client.status().joints["x"] == -0.02

    eventually(servo, pause_s=0.02)


@pytest.mark.parametrize("ros", ["spotmicro"], indirect=True)
@pytest.mark.parametrize(("kind", "ending"), [(Twist, "silence"), (TwistStamped, "death")])
def test_cmd_vel_walks_until_silence_or_the_nodes_death(ros, kind, ending):
    ros.call("enable")
    ros.client.pose("stand")
    ros.client.wait()
    time.sleep(0.3)  # until its turn is over
    odometry, publisher, message = ros.listen(Odometry, "odom"), ros.publisher(kind, "cmd_vel"), kind()
    transforms = ros.listen(TFMessage, "/tf")
    getattr(message, "twist", message).linear.x = 0.5

    def walked():
        publisher.publish(message)
        return odometry and odometry[-1].pose.pose.position.x > 0.15

    eventually(walked, pause_s=0.05)
    assert 0.02 < odometry[-1].twist.twist.linear.x < 0.5
    eventually(lambda: transforms and transforms[-1].transforms[0].transform.translation.x > 0.15)
    (base,) = transforms[-1].transforms
    assert (base.header.frame_id, base.child_frame_id) == ("odom", odometry[-1].child_frame_id)
    assert base.transform.rotation.w == pytest.approx(1.0, abs=0.01)
    if ending == "death":
        ros.process.kill()
    ros.comes_to_rest()
    assert np.ptp([tip[2] for tip in ros.client.status().tips.values()]) < 0.001
