"""User objects as one flat tree of plain leaves."""
