"""The `tallyfly` command. Commands import what they need when they run, so that `--help` is quick."""

import os
import signal
import sys
from typing import Annotated, NoReturn

import typer
import typer.core

import tallyfly as tf
from tallyfly.cli import (
    answer,
    calibrate,
    export,
    fit,
    flower,
    inspect,
    keys,
    merge,
    plan,
    predict,
    refine,
    report,
    score,
    share,
    survey,
    widen,
)
from tallyfly.cli.flags import with_flags
from tallyfly.cli.garbage import collect_rarely
from tallyfly.cli.options import Command
from tallyfly.cli.without_pandas import without_pandas
from tallyfly.errors import TallyflyError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def tallyfly(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Classification among parties that cannot pool their data.

    Agree on a plan, let each party share its counts, merge the shares, then predict or score.
    """
    if version or context.invoked_subcommand is None:
        print(tf.__version__ if version else context.get_help())
        raise typer.Exit


@app.command()
def demo() -> None:
    """Federate scikit-learn's digits among four parties."""
    from tallyfly.cli.demo import run

    run()


@app.command()
def warmup() -> None:
    """Compile the kernels now, so that no later run waits for them."""
    from tallyfly.cli.warmup import run

    run()


_COMMANDS: list[Command] = [fit.fit, survey.survey, plan.plan, share.share, merge.merge, predict.predict, score.score]
_COMMANDS += [calibrate.calibrate, report.report, inspect.inspect, keys.keygen, keys.envelopes, keys.unseal]
_COMMANDS += [widen.widen, export.export, refine.refine, answer.answer]
for command in _COMMANDS:
    app.command()(without_pandas(command))
app.add_typer(flower.app, name="flower")


def main() -> None:
    collect_rarely()
    typer.core.HAS_RICH = False  # or Typer 0.20 escapes the brackets in plain help, as if for Rich
    for name in ("SIGTERM", "SIGHUP"):  # leave as for Ctrl-C, so that drafts are removed
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = app(standalone_mode=False)
        sys.stdout.flush()
    except TallyflyError as error:
        has_settings_files = sys.argv[1:2] == ["flower"]  # which name options as Python does
        _fail(str(error) if has_settings_files else with_flags(str(error)))
    except KeyboardInterrupt:
        status = 130
    except MemoryError:
        _fail("there is not enough memory; use a smaller model or, for a workbook, save it as CSV, which is streamed")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # else the exit would try to flush it again
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"cannot write the output: {error.strerror or error}")
    except Exception as error:
        if not hasattr(error, "format_message"):  # a misuse; its class is in Click or in Typer, by version
            raise
        context = getattr(error, "ctx", None)
        _fail(f"{error.format_message().rstrip('.')}; see {context.command_path if context else 'tallyfly'} --help", 2)
    sys.exit(status)


def _fail(message: str, status: int = 1) -> NoReturn:
    from tallyfly.cli.talk import say

    say("error: " + " ".join(message.splitlines()))
    sys.exit(status)
