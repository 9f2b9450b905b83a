"""The elastic-distortion method."""
