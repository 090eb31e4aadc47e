"""Runs Postgres on loopback until standard input ends. `scripts/postgres` starts it with the folder of its programs."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"
PASSWORD = "test-password-4f9a1c"
# The server refuses root, so root runs it as nobody.
NOBODY = 65534
IS_ROOT = os.geteuid() == 0
AS_OWNER = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if IS_ROOT else []
ENDINGS = {"crash": signal.SIGQUIT, "stop": signal.SIGINT}


def run(folder: Path, *command: str | Path) -> None:
    done = subprocess.run([*AS_OWNER, *command], cwd=folder, input="", capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} has failed:\n{done.stderr}")


def secure(folder: Path) -> list[str]:
    """Makes a certificate that signs itself, and returns the settings that use it."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2 -nodes -subj /CN=postgres"
    files = f"-addext subjectAltName=IP:{HOST} -keyout data/server.key -out data/server.crt"
    run(folder, "openssl", *request.split(), *files.split())
    (folder / "data/server.key").chmod(0o600)
    lines = [f"hostssl {database} all {HOST}/32 scram-sha-256\n" for database in ("all", "replication")]
    (folder / "data/pg_hba.conf").write_text("".join(lines))
    return ["ssl=on"]


def start(command: list[str | Path], folder: Path) -> subprocess.Popen[bytes]:
    with (folder / "log").open("a") as log:
        server = subprocess.Popen([*AS_OWNER, *command], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    while server.poll() is None:
        try:
            lines = (folder / "data/postmaster.pid").read_text().split("\n")
        except FileNotFoundError:
            lines = []
        if lines[:1] == [str(server.pid)] and "ready" in map(str.strip, lines):
            return server
        time.sleep(0.01)
    sys.exit(f"Postgres has ended:\n{(folder / 'log').read_text()[-4000:]}")


def end(server: subprocess.Popen[bytes], how: str) -> None:
    server.send_signal(ENDINGS[how])
    server.wait()


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))
    programs, settings = Path(sys.argv[1]), [argument for argument in sys.argv[2:] if argument != "--secure"]
    with tempfile.TemporaryDirectory(prefix="wasmill-postgres-") as name, socket.socket() as holder:
        folder = Path(name)
        if IS_ROOT:
            os.chown(folder, NOBODY, NOBODY)
        (folder / "password").write_text(PASSWORD)
        options = "-D data -U postgres -A trust -E UTF8 --no-locale --no-sync --pwfile password"
        run(folder, programs / "initdb", *options.split())
        # On Linux a port stays ours while the server is down, so that no other test is given it.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        url = f"postgres://postgres@{HOST}:{port}/postgres"
        if "--secure" in sys.argv:
            settings += secure(folder)
            url = f"postgres://postgres:{PASSWORD}@{HOST}:{port}/postgres?sslrootcert={folder}/data/server.crt"
        command: list[str | Path] = [programs / "postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", folder]
        command += [f"--{setting}" for setting in ["wal_level=logical", *settings]]
        server = start(command, folder)
        try:
            print(json.dumps({"url": url, "port": port, "programs": str(programs), "folder": name}), flush=True)
            for line in map(str.strip, sys.stdin):
                if line == "resume":
                    server = start(command, folder)
                else:
                    end(server, line)
                print("done", flush=True)
        finally:
            end(server, "crash")


if __name__ == "__main__":
    main()
