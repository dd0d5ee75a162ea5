"""Turn a user's object into a flat list of plain leaves."""
