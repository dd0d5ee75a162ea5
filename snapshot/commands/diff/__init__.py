"""`snapshot diff`, and the sources of the changes that it and `snapshot review` show."""
