"""Mininet topologies, the shaped link, the switches and their controller."""
