"""The command line. Modules here import the analyzer inside functions, so that `--help` stays instant."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from kscan.errors import KscanError

EXIT_FINDINGS = 1
EXIT_FAILURE = 2
EXIT_INTERRUPTED = 130

_COMMAND_MODULES = {"explain": "explain", "repro": "confirm", "confirm": "confirm"}


class _Dispatcher(click.Command):
    """Runs the command that the first argument names, and otherwise a scan."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        name = "scan"
        if args and args[0] in _COMMAND_MODULES:
            name, *args = args
            info_name = f"{info_name} {name}"
        command: click.Command = getattr(import_module(f"kscan.cli.{_COMMAND_MODULES.get(name, name)}"), name)
        return command.make_context(info_name, args, parent, help_option_names=["-h", "--help"], **extra)

    def invoke(self, ctx: click.Context) -> Any:
        from kscan.cli.output import tell

        try:
            return ctx.command.invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except KeyboardInterrupt:
            tell("interrupted")
            ctx.exit(EXIT_INTERRUPTED)
        except KscanError as error:
            tell(f"error: {error}")
        except OSError as error:
            tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        except Exception:
            # Python's own exit status for a crash is 1, which would read as "there are findings".
            import traceback

            tell(f"internal error; please report it with this trace:\n{traceback.format_exc()}")
        ctx.exit(EXIT_FAILURE)


main = _Dispatcher("kscan")
