"""Driving the robot by hand, from a gamepad or a keyboard."""
