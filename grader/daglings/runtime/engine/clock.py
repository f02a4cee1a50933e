"""The virtual clock. It stands still until the run moves it."""

from datetime import datetime

import time_machine


class Clock:
    def __init__(self, start: datetime) -> None:
        self.now = start
        self._travel = time_machine.travel(start.timestamp(), tick=False)
        self._traveller = self._travel.start()

    def move_to(self, moment: datetime) -> None:
        self.now = max(self.now, moment)
        self._traveller.move_to(self.now.timestamp())

    def stop(self) -> None:
        self._travel.stop()
