"""Inverse kinematics by polynomial regression."""
