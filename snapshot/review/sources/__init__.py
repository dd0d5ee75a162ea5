"""The pairs of goldens that can be compared: a commit's, the pending values, and two kinds of hardware."""
