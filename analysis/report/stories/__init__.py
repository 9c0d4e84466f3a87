"""One trial or one captured connection, told in words and drawn."""
