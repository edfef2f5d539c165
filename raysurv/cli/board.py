"""The command that opens a run in TensorBoard."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import sleep
from typing import Annotated

import typer

from raysurv.cli.options import RunPath, console


def board(
    run: RunPath,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 6006,
    host: Annotated[
        str, typer.Option(help="The address to listen on. TensorBoard asks for no password.")
    ] = "127.0.0.1",
) -> None:
    """Show a run in TensorBoard, finished or still going, until Ctrl-C."""
    from raysurv.store.run_folder import open_run_folder
    from raysurv.watch.server import serving

    folder = open_run_folder(run)
    with (
        suppress(KeyboardInterrupt),
        _ending_as_ctrl_c(),
        serving(folder, host, port, console.print) as address,
    ):
        console.print(f"TensorBoard is at {address} until Ctrl-C.")
        while True:
            sleep(3600)


@contextmanager
def _ending_as_ctrl_c() -> Iterator[None]:
    """So that a kill or a closed terminal also removes a remote run's copy. Under nohup, the latter stays ignored."""
    with ExitStack() as restore:
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
