"""TensorBoard for one run, served from this process."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from tensorboard import program
from tensorboard.backend.application import TensorBoardWSGIApp
from tensorboard.backend.event_processing.data_ingester import LocalDataIngester
from werkzeug import Client, Request, Response
from werkzeug.serving import make_server

from raysurv.errors import UserError
from raysurv.store.run_folder import RunFolder
from raysurv.watch.every import Every
from raysurv.watch.mirror import Mirror

_RELOAD = 3  # seconds

# TensorBoard takes these settings only from the browser's storage. What the user has chosen there stays.
_FIRST_PAGE = """<!doctype html><title>raysurv</title><script>
const key = "_tb_global_settings", ours = {autoReload: true, scalarSmoothing: 0, ignoreOutliers: false};
try { localStorage[key] = JSON.stringify({...ours, ...JSON.parse(localStorage[key] || "{}")}); } catch {}
location.replace("?study" + location.hash);
</script>"""


@contextmanager
def serving(run: RunFolder, host: str, port: int, warn: Callable[[str], None]) -> Iterator[str]:
    """Yields the page's address once the logs so far are loaded. warn: is told when a remote run cannot be read."""
    for name in ("tensorboard", "werkzeug"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        listener, logs = stack.enter_context(_listen(host, port)), run.folder / "tensorboard"
        logdir = (
            logs.path if logs.is_local else stack.enter_context(TemporaryDirectory(prefix="raysurv-board-"))
        )
        mirror = None if logs.is_local else Mirror(logs, Path(logdir), warn)
        board = program.TensorBoard()
        title = Path(run.folder.path).name
        board.configure(logdir=logdir, reload_task="blocking", reload_interval=0, window_title=title)
        reader = LocalDataIngester(board.flags)
        tensorboard = TensorBoardWSGIApp(
            board.flags, board.plugin_loaders, reader.data_provider, board.assets_zip_provider
        )

        def load() -> None:
            if mirror:
                mirror.update()
            reader.start()  # one pass over what is new
            # The projector looks for its files only when asked.
            Client(tensorboard).get("/data/plugins_listing")

        @Request.application
        def page(request: Request) -> Any:
            first = request.path == "/" and not request.query_string
            return Response(_FIRST_PAGE, mimetype="text/html") if first else tensorboard

        load()
        stack.callback(Every(_RELOAD, load).stop, once_more=False)
        # A server that binds its own socket looks its name up, and ends the process if the port is taken.
        port = listener.getsockname()[1]
        server = make_server(host, port, page, threaded=True, fd=listener.fileno())
        Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(
            f"Cannot listen on {host}, port {port} ({cause}). Give another --port, or 0 for any free one; "
            "--host must be an address of this machine."
        ) from None
