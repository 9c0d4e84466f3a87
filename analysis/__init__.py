"""Stored results -> statistics, tables, figures and the report. Needs no root."""

import quiclab  # noqa: F401 (for the import paths of earlier releases)
