"""Experiments as they run: from decoded items to samples and verdicts."""
