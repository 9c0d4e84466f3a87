"""The engine: experiments, plans, lanes and the store. It knows no protocol."""

# The launcher imports this package with the system's bare Python, so it imports nothing.
__version__ = "0.1.0"
