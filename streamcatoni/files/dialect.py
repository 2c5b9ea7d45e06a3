"""What a user may state about a file, where it cannot be seen from the file itself."""

from dataclasses import dataclass

FORMATS = ("csv", "jsonl", "parquet")
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Dialect:
    """How a file is written. Whatever is left as None is detected.

    Parameters
    ----------
    format
        "csv" (with any delimiter), "jsonl" or "parquet".
    delimiter
        What separates the cells of a row.
    decimal
        The decimal mark, "." or ",".
    skip
        The number of lines above the header.
    encoding
        The encoding of a file of text that is not in UTF-8.
    dates
        The order of day, month and year in a date such as 01/02/03: "dmy", "mdy" or "ymd".
    sheet
        The name of the sheet to read, in a workbook.
    """

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip: int | None = None
    encoding: str | None = None
    dates: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, got {self.format!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character or 'tab', got {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        if self.dates not in (None, *DATE_ORDERS):
            raise ValueError(f"dates must be one of {', '.join(DATE_ORDERS)}, got {self.dates!r}")
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"skip must be at least 0, got {self.skip}")
