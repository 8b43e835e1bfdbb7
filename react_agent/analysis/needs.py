"""The limits that a recorded run needed. For a run that did not store them, they are estimated."""

from collections.abc import Iterator
from decimal import Decimal

from react_agent.metering.room import closing_tokens, notice_tokens, reply_limit_for
from react_agent.records import NO_USAGE, Needs, RunRecord, Usage

# What an estimate assumes. The closing call has a fifth of a time limit by default.
_WORKING_SHARE = 0.8
_BYTES_PER_TOKEN = 5
_FRAMING = 112
_OUTPUT_PRICE = 4  # As a multiple of the price of input.
_CEILING = 4096


def needs_of(record: RunRecord) -> Needs:
    if record.needs:
        return record.needs
    cost = max([record.usage.known_cost, *(cost for cost, _ in room_by_step(record))])
    if not record.steps:
        cost = max(cost, next(_estimated_room([record.usage], record.usage))[0])
    return Needs(record.elapsed / _WORKING_SHARE, cost, closing_call=True)


def room_by_step(record: RunRecord) -> list[tuple[Decimal, int]]:
    """The lowest cost cap and token cap under which the run gets to the end of each step."""
    if record.needs:
        return [(step.needed_cost, step.needed_tokens) for step in record.steps]
    return list(_estimated_room([step.usage for step in record.steps], record.usage))


def _estimated_room(usages: list[Usage], whole: Usage) -> Iterator[tuple[Decimal, int]]:
    """Work out the reservations of a live run from token counts, taking each usage as one call."""
    price = whole.known_cost / max(whole.input_tokens + _OUTPUT_PRICE * whole.output_tokens, 1)
    spent, reported, cost, tokens = NO_USAGE, 0, Decimal(0), 0
    for used in usages:
        if used.total_tokens:
            known = reported if reported <= used.input_tokens else 0
            bound = known + _BYTES_PER_TOKEN * (used.input_tokens - known) + _FRAMING
            ceiling = max(_CEILING, used.output_tokens)
            reply = reply_limit_for(used.output_tokens, ceiling)
            prompt, answer = closing_tokens(bound, reply, ceiling, spent=spent.total_tokens)
            prompt += notice_tokens(NO_USAGE, spent)
            room = price * (bound + prompt + _OUTPUT_PRICE * (reply + answer))
            cost = max(cost, spent.known_cost + room)
            tokens = max(tokens, spent.total_tokens + bound + prompt + reply + answer)
            reported = used.input_tokens
        spent += used
        yield cost, tokens
