"""The figures of a report."""

from quiclab.released import forward_names

__getattr__ = forward_names("analysis.figures.declared", "MOST_PANELS", "draw_all")
