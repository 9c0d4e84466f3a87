"""What watches a trial while it is timed."""
