"""Speed and memory targets. docs/performance.md has their figures."""
