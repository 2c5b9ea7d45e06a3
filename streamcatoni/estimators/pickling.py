"""The format version in the pickles of River objects."""

from typing import Any

from river.base import Base

from streamcatoni.estimators.storage import migrations_from

_FORMAT = 1


class VersionedPickle(Base):
    """Puts a format version into an object's pickle, as River does only for its own classes."""

    def __getstate__(self) -> Any:
        return _FORMAT, super().__getstate__()

    def __setstate__(self, state: Any) -> None:
        version, attributes = state
        migrations_from(type(self).__name__, version, ())
        super().__setstate__(attributes)
