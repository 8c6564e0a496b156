import pytest

from tests.lint.reports import where

HEAD = """\
import hashlib, random, time, uuid
from datetime import date, datetime
from uuid import uuid4 as new_id
import earmark
em = earmark.connect()
def fresh():
    return uuid.uuid4().hex
"""


def job(*lines):
    return {"job.py": HEAD + "def job(self, order):\n" + "".join(f"    {e}\n" for e in lines)}


@pytest.mark.parametrize(
    "key",
    [
        "str(uuid.uuid4())",
        "f'buy:{order}:{new_id()}'",
        "'buy:%s' % time.time()",
        "'buy:{}'.format(datetime.now().isoformat())",
        "datetime.now().strftime('%Y-%m-%d %H:%M')",
        "f'{datetime.now():%H%M%S}'",
        "f'{date.today()}:{random.randint(1, 9)}'",
        "hashlib.sha256(str(time.time()).encode()).hexdigest()[:8]",
        "':'.join([order, fresh()])",
        "f'{order}:{self.request.retries}'",
        "order.key or fresh()",
    ],
)
def test_a_key_from_the_attempt_is_an_error(lint, key):
    finding = lint(job(f"em.reserve('p', 1, key={key})")).only
    assert (finding["severity"], finding["check"], where(finding)) == ("error", "key", "job.py:9")


@pytest.mark.parametrize(
    "key",
    [
        "f'buy:{order}'",
        "f'digest:{date.today()}'",
        "datetime.now().date().isoformat()",
        "datetime.now().strftime('%Y-%m-%d')",
        "time.strftime('%F')",
        "time.strftime('%Y%m%d', time.gmtime())",
        "f'{datetime.now():%Y-%m}'",
        "datetime.now().isoformat()[:10]",
        "str(time.time() // 86400)",
        "str(uuid.uuid5(uuid.NAMESPACE_URL, order))",
        "order.created_at.isoformat()",
        "save(id=uuid.uuid4()).id",
        "self.request.id",
    ],
)
def test_a_key_from_the_job_or_the_date_is_fine(lint, key):
    assert lint(job(f"em.reserve('p', 1, key={key}, note=fresh())")).findings == []


@pytest.mark.parametrize(
    "lines",
    [
        ["em.act(fresh(), send)"],
        ["self.ledger.book('p', 1, key=fresh())"],
        ["@earmark.once(lambda order: f'{order}:{time.time()}')", "def send(order): ..."],
        ["@em.once(fresh)", "def send(): ..."],
        ["now = time.time()", "key = f'{now}'", "key += 'x'", "em.delegate('p', 'n', 1, key=key)"],
    ],
)
def test_each_call_that_takes_a_key(lint, lines):
    assert lint(job(*lines)).only["severity"] == "error"


def test_only_the_last_assignment_counts_and_a_parameter_hides_a_global(lint):
    assert lint(job("key = fresh()", "key = order", "em.act(key, send)")).findings == []
    hidden = f"{HEAD}key = fresh()\ndef job(key):\n    em.act(key, send)"
    assert lint({"job.py": hidden}).findings == []


def test_a_key_that_a_retry_loop_keeps_is_a_warning(lint):
    report = lint(job("key = fresh()", "for _ in range(3):", "    em.act(key, send)"))
    assert report.only["severity"] == "warning"


def test_a_client_is_followed_across_files_and_other_objects_are_left_alone(lint):
    other = """
        import uuid, hotels
        from job import em as budget
        hotels.Desk().reserve(key=uuid.uuid4())
        budget.reserve("p", 1, key=str(uuid.uuid4()))
    """
    assert where(lint(job("...") | {"other.py": other}).only) == "other.py:4"
