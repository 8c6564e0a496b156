"""A real PostgreSQL server in a temporary folder, on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.ports import reserved_port
from tests.support.programs import postgres_bin

PASSWORD = "s3cret-for-tests"
_IN_ENGLISH = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US-u-ka-shifted'"


def unprivileged():
    """Arguments for `subprocess`: servers refuse to run as root."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def memory_folder():
    """Where hundreds of databases come and go quickly, if the system has such a place."""
    shared = Path("/dev/shm")
    return shared if shared.is_dir() and shutil.disk_usage(shared).free > 2**31 else None


def server_folder(parent=None):
    folder = Path(tempfile.mkdtemp(prefix="earmark-server-", dir=parent))
    if user := unprivileged():
        os.chown(folder, user["user"], user["group"])
    return folder


class Postgres:
    def __init__(self, parent=None, at_least=14, **settings):
        self._bin = postgres_bin(at_least)
        is_private = unprivileged() and not all(up.stat().st_mode & 1 for up in self._bin.parents)
        self._folder = server_folder(None if is_private else parent)
        if is_private:
            # A copy fetched into root's own folders is out of the server's reach.
            shutil.copytree(self._bin.parent, self._folder / "program", symlinks=True)
            self._bin = self._folder / "program" / "bin"
        self._names = itertools.count()
        self.port = reserved_port()
        self.data = self._folder / "data"
        password = self._folder / "password"
        password.write_text(PASSWORD)
        password.chmod(0o644)
        self._run(
            *("initdb", "-D", self.data, "-U", "agent", "--pwfile", password, "-A", "md5"),
            *("-E", "UTF8", "--no-locale", "--no-sync"),
        )
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            **settings,
        }
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://agent:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, in_english=False):
        """`in_english` sorts text as most real databases do, and not by its bytes."""
        name = f"ledger_{next(self._names)}"
        has_icu = int((self.data / "PG_VERSION").read_text()) >= 15
        self.administer(f"CREATE DATABASE {name} {_IN_ENGLISH if in_english and has_icu else ''}")
        return self.url(name)

    @contextmanager
    def database(self):
        url = self.new_database(in_english=True)
        yield url
        self.drop(url)

    def drop(self, url):
        self.administer(f"DROP DATABASE IF EXISTS {url.rpartition('/')[2]} WITH (FORCE)")

    def administer(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as admin:
            admin.execute(statement)

    def start(self):
        log = self._folder / "log"
        try:
            self._run("pg_ctl", "start", "-w", "-D", self.data, "-l", log)
        except RuntimeError as error:
            error.add_note(log.read_text()[-2000:])
            raise

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "-w", "-D", self.data, "-m", "immediate")

    def __enter__(self):
        return self

    def __exit__(self, *outcome):
        if (self.data / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def _run(self, name, *arguments):
        done = subprocess.run(
            [self._bin / name, *arguments],
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **unprivileged(),
        )
        if done.returncode:
            raise RuntimeError(f"{name} failed: {done.stdout}{done.stderr}")
