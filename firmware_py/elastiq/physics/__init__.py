"""The robot in MuJoCo, behind the emulated chips. Only `--physics`, tests and benchmarks load it."""
