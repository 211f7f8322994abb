"""Pasted logs: a streaming reader, and the facts that environment dumps hold."""
