"""Making arguments, standard streams and signals behave the same on all systems."""

import codecs
import errno
import io
import locale
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tallybayes.utils.files import expand_user


def restart_in_utf8_mode() -> None:
    """Restart Python if its UTF-8 mode does not suit the locale.

    UTF-8 mode, the default, misreads arguments and file names in a locale such as GBK, and garbles
    terminal output. An ASCII locale needs that mode to decode non-ASCII arguments.
    """
    if os.name != "posix" or "utf8" in sys._xoptions:
        return
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.orig_argv).isascii():
        option = "utf8=1"
    elif sys.flags.utf8_mode and not os.environ.get("PYTHONUTF8") and _has_legacy_locale():
        option = "utf8=0"
    else:
        return
    os.execv(sys.executable, [sys.executable, "-X", option, *sys.orig_argv[1:]])


def _has_legacy_locale() -> bool:
    """Return whether the locale has an encoding that Python knows, other than UTF-8 and ASCII."""
    try:
        return codecs.lookup(locale.getencoding()).name not in ("utf-8", "ascii")
    except LookupError:
        return False


def get_arguments(os_name: str = os.name) -> list[str]:
    """Return the command's arguments. Windows shells leave `~` for the program to expand."""
    home_prefixes = ("~/", "~\\") if os_name == "nt" else ()
    return [
        str(expand_user(argument)) if argument.startswith(home_prefixes) else argument
        for argument in sys.argv[1:]
    ]


def open_closed_streams() -> None:
    """Redirect closed standard streams to the null device.

    A closed stream is None, and `print(file=None)` would mix diagnostics into the results.
    """
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115


def install_signal_handlers() -> None:
    """Turn termination signals into `SystemExit`, so that temporary files are removed."""
    for name in "SIGTERM", "SIGHUP", "SIGBREAK":  # SIGHUP is POSIX only, SIGBREAK Windows only
        signal_number = getattr(signal, name, None)
        # A signal that the parent ignores, as `nohup` does, stays ignored.
        if signal_number and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda number, _: sys.exit(128 + number))


def configure_encodings() -> None:
    """Write UTF-8 to files and pipes, and escape what a terminal's encoding lacks."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            if not stream.isatty():
                stream.reconfigure(encoding="utf-8", newline="\n")
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def flush_stdout_on_exit(os_name: str = os.name) -> Iterator[None]:
    """Flush standard output after the block, so that the caller can handle a write error.

    If the flush were left to interpreter shutdown, an error would print a traceback.
    """
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            # Windows reports a broken pipe as EINVAL.
            is_broken_pipe = os_name == "nt" and error.errno == errno.EINVAL
            error_number = errno.EPIPE if is_broken_pipe else error.errno
            raise OSError(error_number, error.strerror, "standard output") from None
