"""Setting a robot up: new robot files, servo calibration and diagnosis."""
