"""`streamcatoni replay`: a file's rows as a live test, through a broker and the runner."""

from pathlib import Path
from typing import Any

import click

from streamcatoni.cli import comparison
from streamcatoni.cli import options as shared

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)
_CONNECTION = ("url", "prefix", "username", "password_env", "ca_file", "cert_file", "key_file")


@click.command("replay")
@shared.file_argument
@comparison.table_options
@comparison.test_options
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Decides the shuffle; the same seed gives the same result.",
)
@click.option("--broker", "url", metavar="URL", help="Use this broker, not the embedded one.")
@click.option("--prefix", metavar="TOPIC", help="Its topics' first levels.  [streamcatoni]")
@click.option("--username", metavar="NAME", help="The login name at that broker.")
@click.option("--password-env", metavar="VAR", help="The variable that holds the password.")
@click.option("--ca-file", type=_PEM, help="The authority that signed its certificate.")
@click.option("--cert-file", type=_PEM, help="A client certificate.")
@click.option("--key-file", type=_PEM, help="That certificate's key.")
@shared.file_options
@shared.plot_option
@shared.json_option
def command(file: str, seed: int, plot: Path | None, as_json: bool, **flags: Any) -> None:
    """Send the rows of FILE through a broker to the runner, until the verdict is final.

    It shows when a live test would have stopped. The rows follow --time, or else are shuffled,
    because a sorted export fools any sequential test. FILE is read as by `analyze`.
    Without --std, --moment or --bounds the verdict is about capped means.

    \b
    streamcatoni replay orders.csv --arm variant --reward amount --time date --contamination 0.01
    """
    connection = {key: value for key in _CONNECTION if (value := flags.pop(key)) is not None}
    if connection and "url" not in connection:
        raise ValueError(f"--{next(iter(connection)).replace('_', '-')} needs --broker")

    from streamcatoni.cli.local_service import on_termination, run_to_end
    from streamcatoni.cli.playback import play
    from streamcatoni.files.request import skipped_note
    from streamcatoni.files.samples import open_samples
    from streamcatoni.runner.config import BrokerConfig

    table, options = comparison.gathered(flags, limited=True)
    broker = BrokerConfig(**connection) if connection else None
    with on_termination(), open_samples(file, table, options, seed) as samples:
        service = run_to_end(play(samples, options, broker))
    order = f"in order of {table.time!r}" if table.time else f"shuffled with seed {seed}"
    order = "in the file's order" if table.in_order else order
    rows, skipped = sum(samples.counts.values()), samples.skipped
    note = f"Replayed {service.sent:,} of {rows:,} {'units' if table.unit else 'rows'}, {order}."
    extra = {"rows": rows, "skipped": skipped, "seed": None if table.in_order else seed}
    service.report(extra, f"{note} {skipped_note(skipped)}".strip(), as_json, plot)
