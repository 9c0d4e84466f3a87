"""What the adapters of our aioquic programs share."""

from quiclab.programs import Program

# Its version is aioquic's, which a folder's provenance has among the libraries.
AIOQUIC = Program("python", "python", "python", replaceable=False)
