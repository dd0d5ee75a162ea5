"""Verdicts and changes as text for people and programs."""
