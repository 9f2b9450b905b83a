"""`elastiq teach`: jog by keyboard, and save poses and frames by name."""
