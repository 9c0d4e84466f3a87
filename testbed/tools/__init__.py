"""A lab for a person: exec, shell and calibrate."""
