"""What became of an experiment's items, as labelled counts and as sentences."""

from streamcatoni.checks import listing
from streamcatoni.experiment.figures import percent, printable
from streamcatoni.runner.wire.snapshot import Snapshot

MEANINGS = {
    "accepted": "Rewards and exposures that were valid and new.",
    "duplicates": "Items seen before. They count once.",
    "rejected": "Invalid items.",
    "missing": "Items that a producer numbered and that have not arrived.",
    "open_windows": "Units that are exposed and not yet a sample.",
    "empty_windows": "Windows that closed without a reward.",
    "late": "Rewards that came after their unit's window.",
    "early": "Rewards that date from before their unit's exposure.",
    "unmatched": "Rewards that wait for their unit's exposure.",
    "conflicts": "Units that were seen in a second arm within their window.",
    "interrupted": "Windows left out because the experiment did not run throughout them.",
    "skipped": "Messages that a source's `where` left out, or that lack its field.",
    "excluded": "Items from outside the traffic, or sent while paused or stopped.",
    "unrouted": "Messages whose topic matches nothing in the configuration.",
    "repeats": "Rewards of a unit that had sent one before, where there is no window.",
}
"""The fields of `Counts` that are one number each."""

_ALWAYS = ("accepted", "duplicates", "rejected", "missing")
_FAULTS = {"json": "unreadable JSON", "limit": "passing a limit of size", "ts": "a bad timestamp"}
_LONGEST_EXAMPLE = 200


def labelled_counts(snapshot: Snapshot) -> dict[str, int]:
    """The counts by label: the main ones, and any others above 0."""
    always = _ALWAYS if snapshot.window is None else (*_ALWAYS, "open_windows")
    counts = {name: getattr(snapshot.counts, name) for name in MEANINGS}
    return {name.replace("_", " "): n for name, n in counts.items() if n or name in always}


def count_sentences(snapshot: Snapshot) -> list[str]:
    """Why items were rejected, each kind with an example, and whose windows were empty."""
    counts, sentences = snapshot.counts, []
    for code, n in sorted(counts.reasons.items(), key=lambda entry: -entry[1]):
        items = "1 item was" if n == 1 else f"{n:,} items were"
        sentence = f"{items} rejected for {_FAULTS.get(code, f'a missing or bad {code!r}')}."
        if example := counts.examples.get(code):
            sentence += f" For example: {example[:_LONGEST_EXAMPLE].rstrip('.')}."
        sentences.append(sentence)
    arms = snapshot.verdict.arms
    shares = {arm: n / max(arms[arm].n, n) for arm, n in counts.empty_by_arm.items() if n}
    if shares:
        most = sorted(shares, key=shares.__getitem__, reverse=True)[:8]
        parts = [f"{percent(shares[arm])} of {arm!r}" for arm in most]
        none = [arm for arm in arms if arm not in shares and arms[arm].n]
        parts += [f"none of {listing(none)}"] if none else []
        sentences.append(f"Windows that closed empty: {', '.join(parts)}.")
    return [printable(sentence) for sentence in sentences]
