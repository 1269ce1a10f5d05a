"""Starts an LLM server, and loads it."""
