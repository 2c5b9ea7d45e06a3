"""A web shop that tests two checkouts, in several worker processes. It needs fastapi and uvicorn.

    export SHOP_USERNAME=shop STREAMCATONI_PASSWORD=...
    uvicorn services.shop:app --workers 4

Then open http://127.0.0.1:8000. A visitor keeps one checkout, whichever worker answers, and their
orders are the reward. SHOP_BROKER names another broker than mqtt://127.0.0.1:1883.
"""

import logging
import os
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated
from uuid import UUID, uuid4

from fastapi import Cookie, Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, PlainTextResponse

from streamcatoni.runner import BrokerConfig, Client

BUTTONS = {"control": "Go to checkout", "wallet": "Pay with your wallet"}
PRICE = 24.0
PAGE = """<!doctype html><title>Shop</title><h1>A teapot for {price:.2f}</h1>
<form method="post" action="/orders/{order}"><button>{button}</button></form>"""

log = logging.getLogger("shop")


@asynccontextmanager
async def lifespan(app):
    """Give each worker a client of its own, from its start until its last request has ended."""
    username = os.environ.get("SHOP_USERNAME")
    broker = BrokerConfig(
        url=os.environ.get("SHOP_BROKER", "mqtt://127.0.0.1:1883"),
        username=username,
        password_env=username and "STREAMCATONI_PASSWORD",
    )
    # A worker that starts while the broker is down cannot know the split, so it serves the control.
    async with Client(broker, "checkout", arms=BUTTONS, fallback="control") as client:
        yield {"checkout": client}


app = FastAPI(lifespan=lifespan)


def visitor_id(visitor: Annotated[str, Cookie()] = "") -> UUID:
    try:
        return UUID(visitor)
    except ValueError:
        return uuid4()


Visitor = Annotated[UUID, Depends(visitor_id)]


@contextmanager
def staying_open():
    """Keep selling when the runner has been away for so long that the client is full."""
    try:
        yield
    except BufferError as error:
        log.error("not recorded: %s", error)


@app.get("/")
async def product(request: Request, visitor: Visitor):
    arm = request.state.checkout.assign(visitor)
    with staying_open():
        request.state.checkout.expose(visitor, arm)
    response = HTMLResponse(PAGE.format(price=PRICE, order=uuid4(), button=BUTTONS[arm]))
    response.set_cookie("visitor", str(visitor), max_age=90 * 86400, httponly=True)
    return response


# A plain `def` route runs in a thread, as one that calls a payment library would.
@app.post("/orders/{order}")
def pay(request: Request, visitor: Visitor, order: UUID):
    with staying_open():
        # The order's number is the reward's id, so a form that is sent twice counts once.
        request.state.checkout.reward(PRICE, unit=visitor, id=order)
    return PlainTextResponse("Thank you.")
