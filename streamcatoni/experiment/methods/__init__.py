"""The tests that can eliminate an arm, each with its own state."""
