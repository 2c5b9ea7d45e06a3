"""`streamcatoni replay`: a file's rows as a live test, through a broker and the runner."""

from itertools import chain
from pathlib import Path
from typing import Any

import click

from streamcatoni.cli import options as shared
from streamcatoni.files.dialect import Dialect

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)
_CONNECTION = ("url", "prefix", "username", "password_env", "ca_file", "cert_file", "key_file")


@click.command("replay")
@shared.file_argument
@shared.column_options
@shared.comparison_options
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Decides the shuffle; the same seed gives the same result.",
)
@click.option("--in-order", is_flag=True, help="Keep the file's order. Never for a sorted file.")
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
def command(
    file: str,
    arm: str,
    reward: str,
    unit: str | None,
    seed: int,
    in_order: bool,
    dialect: Dialect,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Send the rows of FILE through a broker to the runner, until the verdict is final.

    It shows when a live test would have stopped. The rows are shuffled first, because a sorted
    export fools any sequential test. FILE is read as by `analyze`. Pass one of --std, --moment and
    --bounds.

    \b
    streamcatoni replay orders.csv --arm variant --reward amount --std 20 --contamination 0.01
    """
    shared.require_tail_bound(options)
    connection = {key: value for key in _CONNECTION if (value := options.pop(key)) is not None}
    if connection and "url" not in connection:
        raise ValueError(f"--{next(iter(connection)).replace('_', '-')} needs --broker")

    from streamcatoni.cli.local_service import on_termination, run_to_end
    from streamcatoni.cli.playback import play
    from streamcatoni.files.batch import skipped_note
    from streamcatoni.files.reader import open_rewards
    from streamcatoni.runner.config import BrokerConfig, ExperimentConfig

    broker = BrokerConfig(**connection) if connection else None
    with (
        on_termination(),
        open_rewards(file, reward=reward, arm=arm, unit=unit, dialect=dialect) as rewards,
    ):
        experiment = ExperimentConfig(name="replay", arms=rewards.arms, **options)
        rows, skipped = rewards.count, rewards.skipped
        batches = rewards.batches() if in_order else rewards.shuffled(seed)
        # The shuffle's long first step must not hold up a connection.
        first = next(batches)
        service = run_to_end(play(chain([first], batches), experiment, broker))
    order = "in the file's order" if in_order else f"shuffled with seed {seed}"
    note = f"Replayed {service.sent:,} of {rows:,} {'units' if unit else 'rows'}, {order}."
    extra = {"rows": rows, "skipped": skipped, "seed": None if in_order else seed}
    service.report(extra, f"{note} {skipped_note(skipped)}".strip(), as_json, plot)
