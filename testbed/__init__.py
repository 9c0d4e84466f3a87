"""A running network with its programs: start-up, handovers, probes and evidence checks."""

import quiclab  # noqa: F401 (for the import paths of earlier releases)
