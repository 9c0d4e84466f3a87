"""Web sites to replay: our generated ones, and those that users import."""
