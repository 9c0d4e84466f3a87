"""From a packet record to connections: what each server sent, and what became of it."""
