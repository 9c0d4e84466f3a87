"""Speed and memory targets. Each runs as `benchmarks.NAME`, whichever folder it lies in."""

__path__ += [f"{__path__[0]}/{group}" for group in ("engine", "links", "workloads")]
