"""Our load client on libcurl: its source in C, and how the lab starts it."""
