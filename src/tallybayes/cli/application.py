"""The Typer application, and the entry point that turns exceptions into exit statuses."""

import atexit
import gc
import os
import sys
from functools import partial
from typing import Annotated, NoReturn

import typer

from tallybayes._version import __version__
from tallybayes.cli import console
from tallybayes.cli.commands import (
    bayes,
    evaluate,
    explain,
    forget,
    inspect,
    network,
    predict,
    report,
    train,
    update,
)
from tallybayes.cli.flags import format_as_flag
from tallybayes.cli.output import configure_logging, print_message
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message, use_parameter_formatter
from tallybayes.kernels.threading import get_environment_thread_limit
from tallybayes.persistence.memory import has_low_memory_limit, is_out_of_memory

_BAD_INPUT_STATUS = 2
_INTERRUPT_STATUS = 130  # Typer's exit status after Ctrl-C

app = typer.Typer(
    help="Bayesian classification of tables and of Chinese and English text.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # unformatted help starts faster and never truncates an option
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    report.report,
    train.train,
    predict.predict,
    evaluate.evaluate,
    explain.explain,
    inspect.inspect,
    update.update,
    forget.forget,
    bayes.bayes,
):
    app.command()(command)
app.add_typer(network.app, name="network")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"tallybayes {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. Bad input exits with status 2 and one message, and Ctrl-C with 130."""
    console.restart_in_utf8_mode()
    console.open_closed_streams()
    console.configure_encodings()
    console.install_signal_handlers()
    _configure_runtime()
    configure_logging()
    with use_parameter_formatter(partial(format_as_flag, app)):
        _run_command()


def _configure_runtime() -> None:
    # With the default threshold, garbage collection takes a third of import and exit time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # By default, OpenBLAS's idle threads spin on all cores for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    if has_low_memory_limit():
        # OpenBLAS reserves buffers for each thread, and aborts the process if that fails.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if thread_limit := get_environment_thread_limit():
        os.environ.setdefault("POLARS_MAX_THREADS", str(thread_limit))


def _run_command() -> None:
    try:
        with console.flush_stdout_on_exit():
            # On Windows, Typer would expand --na "?" or --text "*" to file names.
            app(console.get_arguments(), windows_expand_args=False)
    except InputError as error:
        _exit_with_error(error.message)
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        sys.exit(1)
    except OSError as error:
        _exit_if_out_of_memory(error)
        location = "" if error.filename is None else f"{os.fsdecode(error.filename)}: "
        _exit_with_error(f"{location}{error.strerror or error}.")
    except SystemExit as system_exit:
        if system_exit.code == _INTERRUPT_STATUS:
            print_message(Message("cli.interrupted"))
        raise
    except BaseException as error:  # a panic in Polars is not an `Exception`
        _exit_if_out_of_memory(error)
        raise


def _exit_if_out_of_memory(error: BaseException) -> None:
    if is_out_of_memory(error):
        _exit_with_error(Message("persistence.out_of_memory"))


def _exit_with_error(reason: Message | str) -> NoReturn:
    print_message(Message("cli.error", reason=reason))
    sys.exit(_BAD_INPUT_STATUS)
