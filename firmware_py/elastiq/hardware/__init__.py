"""PCA9685 boards, the emulated chip, pins and power sensors."""
