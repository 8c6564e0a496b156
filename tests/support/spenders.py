"""Workers that several tests race against each other."""

import earmark


def outcome(call, *args, **kwargs):
    """Says "granted", or names the refusal."""
    try:
        call(*args, **kwargs)
    except (earmark.Refused, earmark.Duplicate) as refusal:
        return type(refusal).__name__
    return "granted"


def spend_one(em, envelope):
    hold = em.reserve(envelope, 1)
    hold.commit(1)
    return hold.id


def spend_all(em, envelope):
    """The ids of the acknowledged commits, each of 1."""
    ids = []
    try:
        while True:
            ids.append(spend_one(em, envelope))
    except earmark.Refused:
        return ids


def spend_until_refused(parent, url, envelope):
    with earmark.connect(url, actor="worker") as em:
        parent.line_up()
        return spend_all(em, envelope)


def committed_ids(em):
    """Sorted, and with any repeats."""
    return sorted(event.data["id"] for event in em.journal(kind="hold.committed"))


def merged(lists):
    return sorted(each for one in lists for each in one)
