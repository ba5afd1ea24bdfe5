"""Reaching an API server as kubectl would. The client is lightkube; this is what it lacks."""
