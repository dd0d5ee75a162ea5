"""Put verdicts into words, for failures and reviews alike. Nothing here compares or measures."""
