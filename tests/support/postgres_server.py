"""A PostgreSQL server in a temporary folder, on loopback, that a test can crash, freeze or copy.

Run as a script, it runs a command with $DIBS_TEST_POSTGRES naming a database of a new server.
$DIBS_TEST_POSTGRES_BIN names a directory whose programs are used instead of Debian's."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from loopback import eventually, free_port

PASSWORD = "sesame-7-Kq"


def program(name: str) -> str:
    """Debian keeps the servers' programs off the PATH."""
    directory = os.environ.get("DIBS_TEST_POSTGRES_BIN")
    if directory and name != "pgbouncer":
        return f"{directory}/{name}"
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else shutil.which(name) or f"/usr/sbin/{name}"


def url(*ports: int, database: str = "site") -> str:
    """For the role `site`, which owns the database of that name and has no other rights."""
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgres://site:{PASSWORD}@{hosts}/{database}"


class _Daemon(contextlib.ExitStack):
    """Neither server runs as root, so for root they run as the user that the package made."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="dibs-postgres-")))
        self.port = free_port()
        self.location = url(self.port)
        self.process: subprocess.Popen[bytes] | None = None
        self.identity: dict[str, Any] = {"cwd": self.folder}
        if os.geteuid() == 0:
            self.identity |= {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(self.folder, "postgres")
        self.callback(self.stop)

    def launch(self, *command: str) -> None:
        """SIGQUIT ends it at once, as a crash would, if the test dies first. A background job
        of a shell inherits that signal as ignored."""
        log = self.folder / "log"
        with log.open("ab") as sink:
            self.process = process = subprocess.Popen(
                ["env", "--default-signal=QUIT", "setpriv", "--pdeathsig=QUIT", *command],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                **self.identity,
            )

        def is_ready() -> bool:
            assert process.poll() is None, log.read_text()
            probe = [program("pg_isready"), "--quiet", "--host=127.0.0.1", f"--port={self.port}"]
            return subprocess.run([*probe, "--username=site"], check=False).returncode == 0

        eventually(is_ready, f"{command[0]} to start")

    def stop(self, how: signal.Signals = signal.SIGQUIT) -> None:
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait()


class Postgres(_Daemon):
    """stop() is a crash. With `standby_of`, it streams from that server."""

    def __init__(self, settings: Mapping[str, str] = {}, standby_of: "Postgres | None" = None):
        super().__init__()
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "unix_socket_directories": str(self.folder),
            **settings,
        }
        self.admin = f"postgres:///site?host={self.folder}&port={self.port}&user=admin"
        self.client = [program("psql"), self.admin, "-XqtA", "--set=ON_ERROR_STOP=1"]
        if standby_of is not None:
            copy = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            self.run("pg_basebackup", f"--dbname={standby_of.admin}", *copy)
            self.start()
            return
        access = ["--username=admin", "--auth-local=trust", "--auth-host=scram-sha-256"]
        self.run("initdb", "--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", *access)
        setup = f"CREATE ROLE site LOGIN PASSWORD '{PASSWORD}'\nCREATE DATABASE site OWNER site\n"
        self.run("postgres", "--single", "-F", "-D", "data", "postgres", stdin=setup)
        self.start()

    def run(self, name: str, *arguments: str, stdin: str = "") -> str:
        """Runs one of the server's programs, and gives its output."""
        command = [program(name), *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, **self.identity)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self) -> None:
        settings = (f"--{name}={value}" for name, value in self.settings.items())
        self.launch(program("postgres"), "-D", "data", *settings)

    def sql(self, script: str) -> str:
        """As the superuser."""
        return self.run("psql", *self.client[1:], stdin=script).strip()

    @contextlib.contextmanager
    def open_transaction(self, script: str) -> Iterator[None]:
        """Runs `script` as the superuser, and commits when the block ends."""
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.client, **pipes, **self.identity) as client:
            assert client.stdin and client.stdout
            print(f"BEGIN; {script}; SELECT 'ready';", file=client.stdin, flush=True)
            assert "ready\n" in client.stdout, f"failed: {script}"
            try:
                yield
            finally:
                client.communicate("COMMIT;")

    def get_backend_pids(self, condition: str = "true") -> list[int]:
        """Of the role `site`. `condition` is on the columns of pg_stat_activity."""
        query = f"SELECT pid FROM pg_stat_activity WHERE usename = 'site' AND {condition}"
        return [int(pid) for pid in self.sql(query).split()]

    def configure(self, name: str, value: str) -> None:
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'; SELECT pg_reload_conf()")
        eventually(lambda: self.sql(f"SHOW {name}") == value, "the setting to take effect")

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers."""
        assert self.process is not None
        children = map(int, self.sql("SELECT pid FROM pg_stat_activity").split())
        processes = [self.process.pid, *children]

        def send(what: signal.Signals) -> None:
            for process in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, what)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)


class PgBouncer(_Daemon):
    """In transaction mode, and set to move each client from one server process to the next."""

    def __init__(self, server: Postgres, pool_size: int = 4):
        super().__init__()
        (self.folder / "users").write_text(f'"site" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\nsite = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {pool_size}\nserver_round_robin = 1\nserver_login_retry = 1\n"
        )
        self.launch(program("pgbouncer"), "pgbouncer.ini")


if __name__ == "__main__":
    with Postgres() as database:
        environment = {**os.environ, "DIBS_TEST_POSTGRES": database.location}
        sys.exit(subprocess.run(sys.argv[1:], env=environment, check=False).returncode)
