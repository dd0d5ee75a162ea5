"""Detect and name hardware, choose whose goldens it may use, and record the setup."""
