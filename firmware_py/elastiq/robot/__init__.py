"""The robot file, and the maps between joints, servo angles and pulse widths."""
