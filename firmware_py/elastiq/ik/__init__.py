"""Inverse kinematics: the elastic and polynomial methods, and the Solver that joins them."""
