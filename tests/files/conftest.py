import pytest

from streamcatoni.files.dialect import Dialect
from streamcatoni.files.reader import read_file
from streamcatoni.files.request import Measure, Remarks, Request
from tests.files.rows import pairs


@pytest.fixture
def read(tmp_path):
    """Save text or bytes, and give the (arm, reward) pairs read back with the skipped count."""

    def read(content, *, arm="arm", reward="value", unit=None, name="data.csv", **dialect):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        request, remarks = (
            Request((Measure(reward),), arm, unit, dialect=Dialect(**dialect)),
            Remarks(),
        )
        return pairs(read_file(path, request, remarks)), remarks.skipped

    return read
