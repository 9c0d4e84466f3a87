"""Other people's captures and logs, which see a connection from one end only."""
