"""Find the pairs of goldens to compare: against a commit, against pending values, or across hardware."""
