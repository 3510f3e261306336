"""Composing messages that remain translatable."""

from collections.abc import Iterable

from tallybayes.i18n import Message


def join_messages(messages: Iterable[Message]) -> Message:
    """Join one or more messages with the comma of the target language."""
    joined, *remaining = messages
    for message in remaining:
        joined = Message("tables.joined_messages", left=joined, right=message)
    return joined
