"""Each workload starts its clients and judges its evidence."""
