"""The state file. All the SQL is here."""
