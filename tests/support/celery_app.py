"""What the Celery workers run: one job that sends an email, unguarded and under `@once`."""

import os
import smtplib
from pathlib import Path

from celery import Celery

import earmark
from tests.support.outbox import Outbox
from tests.support.waiting import until

FOLDER = Path(os.environ["JOB_FOLDER"])

app = Celery(broker=os.environ["CELERY_BROKER_URL"])
app.conf.update(
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    broker_transport_options={
        "visibility_timeout": 1,
        # By default a worker looks for overdue jobs only every 100 seconds.
        "unacked_restore_interval": 0.2,
        "unacked_restore_throttle": 1,
    },
)


def follow_up(ticket):
    with smtplib.SMTP("127.0.0.1", int(os.environ["SMTP_PORT"]), "localhost") as smtp:
        smtp.sendmail("support@example.com", "customer@example.com", f"Subject: Ticket {ticket}")
    until((FOLDER / "finish").exists)  # The rest of the job, which outlasts the queue's timeout.
    return os.getpid()


follow_up_once = earmark.once("follow-up:{ticket}", claim="ticket/{ticket}")(follow_up)


@app.task(name="follow-up", bind=True)
def job(task, ticket, guarded):
    Outbox(FOLDER / "deliveries").add(f"{task.request.id} {os.getpid()}")
    sender = follow_up_once(ticket) if guarded else follow_up(ticket)
    Outbox(FOLDER / "results").add(sender)
