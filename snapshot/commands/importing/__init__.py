"""`snapshot import`: make goldens of the files that a team already has."""
