"""Dropping the findings that are turned off."""
