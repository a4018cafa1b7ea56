"""The Prefect server that flows report to: the user's, or a private one that dies with us.

Prefect's own temporary server outlives a killed parent, writes to ~/.prefect and has no password,
though whoever can edit a deployment can run code as its owner.
"""

import atexit
import gc
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from molscatter.errors import MolscatterError
from molscatter.workers import exit_with_parent

HOST = "127.0.0.1"
USUAL_PORT = 4200
PASSWORD_FILE = "password"
DATABASE_FILE = "prefect.db"


def connect(home: Path | None = None, port: int | None = None) -> str | None:
    """Point Prefect, which must not be imported yet, at a server, without waiting for it.

    Unless PREFECT_API_URL names one, start it and return its address. With a `home` to keep its
    history in, it has the scheduler and the UI.
    """
    if os.environ.get("PREFECT_API_URL"):
        _configure(_scratch())
        return None
    with _listen(home, port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        folder = home.absolute() if home else _scratch()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        password = folder / PASSWORD_FILE
        password.touch(0o600)
        if not password.read_text().strip():
            password.write_text(f"admin:{secrets.token_urlsafe()}")
        for name in ("PREFECT_API_KEY", "PREFECT_UI_API_URL", "PREFECT_SERVER_API_BASE_PATH"):
            os.environ.pop(name, None)
        _configure(folder)
        proxy_exempt = f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},{HOST}"
        os.environ.update(
            PREFECT_API_URL=f"{address}/api",
            PREFECT_API_AUTH_STRING=password.read_text().strip(),
            no_proxy=proxy_exempt.lstrip(","),
        )
        _start(listener, folder, temporary=home is None)
    return address


def wait_until_ready() -> None:
    import httpx
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.read_flow_runs(limit=1)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise MolscatterError(
            f"cannot use the Prefect server: {cause}; check PREFECT_API_URL and "
            "PREFECT_API_AUTH_STRING, or unset them to get a private server"
        ) from None


def is_up() -> bool:
    try:
        wait_until_ready()
    except MolscatterError:
        return False
    return True


def _scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="molscatter-prefect-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _configure(home: Path) -> None:
    for name in ("PREFECT_PROFILE", "PREFECT_PROFILES_PATH"):
        os.environ.pop(name, None)
    os.environ["PREFECT_HOME"] = str(home)
    # The terminal gets our progress and our one-line errors; the server gets the full log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def _listen(home: Path | None, port: int | None) -> socket.socket:
    preferred = USUAL_PORT if home else 0  # 0 is any free port
    try:
        return socket.create_server((HOST, preferred if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise MolscatterError(f"port {port}: {os.strerror(error.errno or 0)}") from None


def _start(listener: socket.socket, home: Path, temporary: bool) -> None:
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"],
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home / DATABASE_FILE}",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    inherited = {name: value for name, value in os.environ.items() if "_DATABASE_" not in name}
    command = [sys.executable, "-m", __name__, str(listener.fileno())]
    if temporary:
        command.append(str(home))
        settings["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    with (home / "server.log").open("wb") as log:
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            cwd=home,
            env=inherited | settings,
            start_new_session=True,  # after Ctrl-C it still has to record how the run ended
        )
    # Registered before Prefect's own handlers, so it runs after they have sent their last logs.
    atexit.register(server.communicate)


def _serve(descriptor: str, scratch: str | None = None) -> None:
    exit_with_parent(sys.stdin.fileno(), scratch=scratch)
    gc.disable()  # while Prefect builds its many models, the collector would only slow it down
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=scratch is not None, final=True)
    if scratch:
        _create_tables(Path(scratch, DATABASE_FILE))
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
    server.run([socket.socket(fileno=int(descriptor))])


def _create_tables(file: Path) -> None:
    """Prefect would go through all its migrations, which takes half of the server's start."""
    from prefect.server.database.orm_models import Base
    from sqlalchemy import create_engine
    from sqlalchemy.schema import CreateIndex, CreateTable

    engine = create_engine(f"sqlite:///{file}")
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")  # it is deleted after the run
        for table in Base.metadata.tables.values():
            connection.execute(CreateTable(table))
            for index in table.indexes:  # some are declared twice
                connection.execute(CreateIndex(index, if_not_exists=True))
    engine.dispose()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
