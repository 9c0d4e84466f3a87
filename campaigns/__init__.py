"""The loops that run, analyse and run again; also the way in from Python."""

from campaigns.api import run, sweep

__all__ = ["run", "sweep"]
