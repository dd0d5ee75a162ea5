"""`snapshot verify`: check what a test run takes on trust."""
