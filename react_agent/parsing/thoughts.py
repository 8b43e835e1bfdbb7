"""Pick out what a model said it was thinking, for display."""

from react_agent.parsing.blobs import MAX_BLOB_SECTIONS, find_blob
from react_agent.parsing.labels import Kind
from react_agent.parsing.sections import split_sections
from react_agent.parsing.wrapping import unwrap


def thought_of(text: str) -> str:
    """What a reply says before its step, without labels or `<think>` block. May be empty."""
    thoughts = []
    for index, section in enumerate(split_sections(unwrap(text))):
        if section.kind in (Kind.ACTION, Kind.INPUT):
            break
        if section.kind is Kind.THOUGHT:
            blob = find_blob(section.text) if index < MAX_BLOB_SECTIONS else None
            thoughts.append(section.text[: blob.start if blob else None].strip())
            if blob:
                break
    return "\n".join(filter(None, thoughts))
