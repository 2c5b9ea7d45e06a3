"""The live page's cards as HTML, kept so that each is rendered and sent only when it changes."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamcatoni.reports import page

# The rate and the time left move even when no reward arrives.
_STALE_SECONDS = 5.0


class _Rendered(NamedTuple):
    card: page.Card
    html: str
    version: int


class Feed:
    """Tells a browser what has changed since it last asked. Use it from one thread at a time."""

    def __init__(self) -> None:
        self._run = secrets.token_hex(4)
        self._version = 0
        self._rendered: dict[str, _Rendered] = {}

    def news(self, cards: Sequence[page.Card], since: str = "") -> dict[str, Any]:
        """Every card's anchor, in order, with its HTML unless that is as it was at `since`.

        `since` is the `version` of an earlier answer. That of another run counts for nothing.
        """
        run, _, version = since.partition("-")
        seen = int(version) if run == self._run and version.isdecimal() and len(version) < 20 else 0
        rendered = [self._render(card) for card in cards]
        return {
            "version": f"{self._run}-{self._version}",
            "title": page.title(cards),
            "overview": page.overview(cards),
            "cards": [[r.card.anchor, r.html if r.version > seen else None] for r in rendered],
        }

    def keep_only(self, names: Sequence[str]) -> None:
        """Forget the experiments that a reload has removed."""
        self._rendered = {name: self._rendered[name] for name in names if name in self._rendered}

    def _render(self, card: page.Card) -> _Rendered:
        old = self._rendered.get(card.name)
        if old and old.card.snapshot is card.snapshot and card.now < old.card.now + _STALE_SECONDS:
            return old
        html = card.html(live=True)
        if old and old.html == html:
            version = old.version
        else:
            version = self._version = self._version + 1
        self._rendered[card.name] = new = _Rendered(card, html, version)
        return new
