"""A backbone that worker processes can import."""

import os
import signal
from contextlib import suppress

from torch import nn


class Doomed(nn.Module):
    """Kill the first worker that trains with it, at that worker's third step."""

    def __init__(self, marker):
        super().__init__()
        self.marker, self.home, self.steps = marker, os.getpid(), 0

    def forward(self, x):
        self.steps += self.training
        if self.steps == 3 and os.getpid() != self.home:
            with suppress(FileExistsError):
                self.marker.touch(exist_ok=False)
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return x
