"""What every complaint about a store has to look like."""

import pytest


def one_line(kind, call, *args, **kwargs):
    """The message of the error, which must be of just this class."""
    with pytest.raises(kind) as caught:
        call(*args, **kwargs)
    message = str(caught.value)
    assert type(caught.value) is kind
    assert "\n" not in message
    assert ". " in message, "A cause, and then the next step."
    return message
