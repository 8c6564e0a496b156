"""Once-only effects beside DBOS steps. Both run a trivial function and store its result.

earmark commits before and after the function. DBOS reads before it and commits after it.
"""

import itertools
import os
from uuid import uuid4

from bench.contenders import Contender, Earmark

RESULT = "sent"


class EarmarkEffects(Earmark):
    """`em.act` with a fresh key each time."""

    def prepare(self):
        self._connect().close()

    def cycles_recorded(self):
        with self._connect() as em:
            return sum(done.result == RESULT for done in em.effects.list(state="done", limit=None))

    def caller(self, actor):
        em, numbers = self._blocking_client(actor), itertools.count()
        return lambda: em.act(f"send:{actor}:{next(numbers)}", lambda act: RESULT)

    async def async_caller(self, actor):
        em, numbers = await self._async_client(actor), itertools.count()

        async def send(act):
            return RESULT

        return lambda: em.act(f"send:{actor}:{next(numbers)}", send)


class DbosSteps(Contender):
    """DBOS at its cheapest: one workflow per caller, so that no step pays for starting one."""

    def __init__(self, url, pool, *, async_step=False):
        self._url, self._pool, self._async_step = url, pool, async_step
        self._loops = {}
        self._is_launched = False

    def prepare(self):
        """DBOS makes its tables at launch, before the clock starts."""

    def cycles_recorded(self):
        import psycopg

        steps = "SELECT count(*) FROM dbos.operation_outputs WHERE output IS NOT NULL"
        with psycopg.connect(self._url) as db:
            return db.execute(steps).fetchone()[0]

    def caller(self, actor):
        self._launch()
        return self._send

    async def async_caller(self, actor):
        self._launch()
        if self._async_step:
            return self._async_send
        from dbos import DBOS

        # One hop to a thread for the whole step, where an async step takes several.
        return lambda: DBOS.run_step_async(None, lambda: RESULT)

    def around(self, loop):
        self._workflow(self._name(loop))

    async def async_around(self, loop):
        await self._async_workflow(self._name(loop))

    def _name(self, loop):
        """A workflow's arguments are stored, so it can't be handed the function itself."""
        self._loops[name := uuid4().hex] = loop
        return name

    def _launch(self):
        if self._is_launched:
            return
        self._is_launched = True
        # These could point DBOS at its cloud or at another database.
        for name in [name for name in os.environ if name.startswith("DBOS")]:
            del os.environ[name]
        from dbos import DBOS

        # DBOS 3 has no admin server, and without a Conductor key it calls nothing but the database.
        DBOS(
            config={
                "name": "bench",
                "system_database_url": self._url,
                "sys_db_pool_size": self._pool,
                "db_engine_kwargs": {"pool_pre_ping": False},  # Saves it two round trips a step.
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.step()
        def send():
            return RESULT

        @DBOS.step()
        async def async_send():
            return RESULT

        @DBOS.workflow()
        def workflow(name):
            self._loops[name]()

        @DBOS.workflow()
        async def async_workflow(name):
            await self._loops[name]()

        self._send, self._async_send = send, async_send
        self._workflow, self._async_workflow = workflow, async_workflow
        DBOS.launch()
