"""Ordinary channels: each has a dye of its own, and the question is which leaks into which."""
