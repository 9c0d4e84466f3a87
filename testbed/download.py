"""The download workload, under the name by which users' experiments import it."""

from testbed.workloads.download import Download, download

__all__ = ["Download", "download"]
