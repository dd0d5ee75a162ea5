"""What the commands that run pytest share."""

# Whatever the command does not know goes to pytest, which has its own -h.
PASS_ON = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def exit_code(pytest_code: int) -> int:
    """pytest's 1 (failed) and 2 (interrupted) are findings; its errors, and no tests, are unusable input."""
    return 0 if pytest_code == 0 else 1 if pytest_code in (1, 2) else 2
