"""The search for the networks on which a server does worst."""
