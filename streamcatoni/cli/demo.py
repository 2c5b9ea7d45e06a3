"""`streamcatoni demo`: a simulated A/B test with fraud, through a real broker and the runner."""

from contextlib import AsyncExitStack, suppress
from pathlib import Path

import click

from streamcatoni.cli import options as shared


@click.command("demo")
@click.option("--web", is_flag=True, help="Serve the live page too, and keep it up until Ctrl-C.")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The page's port; implies --web.  [a free one]"
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Another number gives other shoppers.",
)
@click.option(
    "--speed",
    type=float,
    default=1.0,
    show_default=True,
    help="How fast the shoppers come: 0.2 takes five times as long.",
)
@shared.plot_option
@shared.json_option
def command(
    web: bool, port: int | None, seed: int, speed: float, plot: Path | None, as_json: bool
) -> None:
    """Watch an A/B test find the best of three checkouts, while fraud flatters the worst.

    It starts a broker on loopback, the runner, and simulated shoppers who follow the state that
    the runner publishes. Spending has a daily cycle, and the new checkouts are ramped up. It takes
    under 10 seconds, and leaves nothing behind.
    """
    from streamcatoni.checks import number
    from streamcatoni.cli.local_service import run_to_end

    speed = number("--speed", speed, above=0)
    run_to_end(_demo(0 if web and port is None else port, seed, speed, plot, as_json))


async def _demo(
    port: int | None, seed: int, speed: float, plot: Path | None, as_json: bool
) -> None:
    import asyncio

    from streamcatoni.cli import shop
    from streamcatoni.cli.local_service import start_service
    from streamcatoni.reports.terminal import watch
    from streamcatoni.runner.config import WebConfig

    if port is not None:
        from streamcatoni.reports.web import serve

    async with AsyncExitStack() as stack:
        service = await stack.enter_async_context(start_service(shop.EXPERIMENT))
        means = {arm: law.mean for arm, law in shop.REVENUE.items()}
        _say(
            "Three checkouts have lognormal revenue, with these means:\n"
            f"  {', '.join(f'{arm} {mean:g}' for arm, mean in means.items())}\n"
            f"A fraudster forges {shop.FRAUD_RATE:.0%} of the orders on {shop.FORGED_ARM}, at "
            f"{shop.FORGED_VALUE:,} each.\n"
            f"Spending swings by {shop.SWING:.0%} with the time of day.\n"
            f"The new checkouts are ramped up from {shop.FIRST_SHARE:.0%} of the shoppers.\n"
            f"The test is told only that {shop.FRAUD_RATE:.0%} of the orders may be forged.\n"
            f"Every order goes over MQTT, through {service.runner.config.broker.url}."
        )
        if port is not None:
            url = await stack.enter_async_context(serve(service.runner, WebConfig(port=port)))
            _say(f"Live page: {url}")
        with watch(axis=(0, 25)) as show:
            await shop.trade(service, seed, speed, show)
        best = max(means, key=means.__getitem__)
        truth = f"In truth {best!r} is the best, and {shop.FORGED_ARM!r} the worst."
        service.report({"true_means": means, "seed": seed}, truth, as_json, plot)
        if port is not None:
            _say(f"\nThe page stays up at {url} until you press Ctrl-C.")
            # The demo is over, so being stopped now is its normal end.
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()


def _say(text: str) -> None:
    click.echo(text, err=True)
