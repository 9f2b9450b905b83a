"""An INA219 or an INA260, emulated as far as its voltage."""

import contextlib
from pathlib import Path


class EmulatedIna:
    """It measures `volts`, or the number in the file at `path` while there is one."""

    CONFIG, BUS_VOLTAGE, MAKER, DIE = 0x00, 0x02, 0xFE, 0xFF
    CONVERSION_READY = 0b10

    def __init__(self, chip: str, volts: float, path: Path | None = None) -> None:
        self.plugged_in, self.volts = True, volts
        self._is_260, self._path, self._pointer = chip == "ina260", path, 0
        marks = {self.CONFIG: 0x6127, self.MAKER: 0x5449, self.DIE: 0x2270}
        self._registers = marks if self._is_260 else {self.CONFIG: 0x399F}

    def write(self, data: bytes) -> None:
        if data:
            self._pointer = data[0]
        if len(data) == 3:
            self._registers[data[0]] = int.from_bytes(data[1:])

    def read(self, length: int) -> bytes:
        if self._path is not None:
            with contextlib.suppress(OSError, ValueError):
                self.volts = float(self._path.read_text())
        volts = min(self.volts, 32.0) if self.volts > 0.0 else 0.0
        counts = round(volts / 1.25e-3) if self._is_260 else round(volts / 4e-3) << 3 | self.CONVERSION_READY
        self._registers[self.BUS_VOLTAGE] = counts
        return self._registers.get(self._pointer, 0).to_bytes(2)[:length]
