"""How a process ended."""

import signal
from enum import Enum

from sanrig.core import windows_codes
from sanrig.core.frozen import frozen


class Stop(Enum):
    TIMEOUT = "ran out of time"
    MEMORY = "went over the memory limit"
    CANCELLED = "was cancelled"


@frozen
class Exit:
    code: int  # negative for a signal; on Windows it may be an exception code
    stop: Stop | None = None  # why sanrig killed it

    @property
    def is_abnormal(self) -> bool:
        return self.code < 0 or self.stop is not None or windows_codes.is_exception(self.code)

    def __str__(self) -> str:
        if self.stop:
            return self.stop.value
        if -self.code in set(signal.Signals):
            return f"was killed by {signal.Signals(-self.code).name}"
        if windows_codes.is_exception(self.code):
            return f"ended with {windows_codes.describe(self.code)}"
        return f"exited with code {self.code}"
