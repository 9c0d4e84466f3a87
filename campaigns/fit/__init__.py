"""From measurements of a real network to a sweep file that reproduces it."""
