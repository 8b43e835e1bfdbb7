"""The web service. Its workers share nothing but the monitor's database."""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException, Path
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent

from examples.support_service.agent import Ticket, build_agent
from examples.support_service.shop import Customer
from react_agent import Approval, SetupError

SECONDS_FOR_A_TICKET = 300  # The embedded model is slow on a CPU. With a hosted one, try 20.
DOLLARS_A_DAY = 0.50

logging.basicConfig(format="%(levelname)s: %(message)s")
logger = logging.getLogger("react_agent")
logger.setLevel(logging.INFO)  # This gives one line for each run.

agent = build_agent()
app = FastAPI(title="Support")


def signed_in(token: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    """In this example a user's token is just their name. Put your own authentication here."""
    if token.credentials not in ("alice", "bob", "staff"):
        raise HTTPException(401, "Sign in as alice, bob or staff.")
    return token.credentials


User = Annotated[str, Depends(signed_in)]


def staff_only(user: User) -> None:
    if user != "staff":
        raise HTTPException(403, "Only staff can see and decide refunds.")


@app.post("/tickets/{number}", response_class=EventSourceResponse)
async def ask(
    user: User,
    number: Annotated[int, Path(ge=0, lt=10**9)],
    message: Annotated[str, Body(embed=True, min_length=1, max_length=2000)],
) -> AsyncIterator[ServerSentEvent]:
    """Stream the answer to a message. Sending it again goes on with it, or repeats its result."""
    events = agent.aevents(
        message,
        run_id=f"{user}:{number}",  # With the user in the id, nobody can get another's ticket.
        context=Customer(user),
        max_execution_time=SECONDS_FOR_A_TICKET,
        termination=agent.monitor.budget(f"customer:{user}", max_cost=DOLLARS_A_DAY, per="day"),
    )
    try:
        async with aclosing(events):
            async for event in events:
                if event.type != "observation":  # Raw tool results are not for customers.
                    yield ServerSentEvent(event=event.type, data=event.to_dict())
    except SetupError as error:
        logger.warning("Ticket %s of %s was refused. %s", number, user, error)
        problem = "This ticket is busy, or has another message. Try again, or open a new one."
        yield ServerSentEvent(event="error", data={"type": "error", "message": problem})


@app.get("/approvals", dependencies=[Depends(staff_only)])
def list_approvals() -> list[dict[str, Any]]:
    waiting = agent.monitor.runs(name=agent.name, reason="awaiting_approval")
    return [
        {"id": run.id, "review": run.review, "message": run.input, "calls": run.pending}
        for run in waiting
    ]


@app.post("/approvals/{run_id}", dependencies=[Depends(staff_only)])
async def decide(
    run_id: str,
    allowed: Annotated[bool, Body()],
    review: Annotated[int | None, Body()] = None,
    reason: Annotated[str, Body()] = "",
) -> Ticket:
    """Decide the calls that were listed with this `review`. The ticket's limits go on applying."""
    customer, decision = Customer(run_id.partition(":")[0]), Approval(allowed, reason=reason)
    try:
        result = await agent.aresume(run_id, decision, review=review, context=customer)
    except SetupError as error:
        raise HTTPException(409, str(error)) from None
    return result.structured_response
