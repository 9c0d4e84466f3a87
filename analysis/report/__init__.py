"""report.html, and the text and tables that the terminal shares with it."""

from quiclab.released import forward_names

__getattr__ = forward_names("analysis.report.page", "write_report")
