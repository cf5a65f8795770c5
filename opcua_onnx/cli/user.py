"""`opcua-onnx user`: adds, lists and removes accounts."""

import sys
from pathlib import Path

import click

from opcua_onnx.access.logins import MAX_NAME_LENGTH
from opcua_onnx.access.users import Role, User, Users, hash_password
from opcua_onnx.cli.options import config_option, console, json_option, print_json, server_config, table
from opcua_onnx.config.faults import Fault, FaultError, suggest

MAX_PASSWORD_BYTES = 128  # with the nonce, it must fit one RSA block: many clients encrypt no more


@click.group()
def user() -> None:
    """Manage accounts. A running server follows at once."""


@user.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([role.name.lower() for role in Role], case_sensitive=False),
    required=True,
    help="An observer reads. An operator also writes inputs and runs models. An engineer also records and swaps them.",
)
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input instead of asking.")
@config_option
def add(name: str, role: str, password_stdin: bool, path: Path) -> None:
    """Add a user, or give one a new role and password."""
    if not name.isprintable() or name != name.strip() or ":" in name or name[:1] in "#" or len(name) > MAX_NAME_LENGTH:
        raise click.BadParameter(
            "use printable text without a colon, and do not begin with # or a space", param_hint="NAME"
        )
    users = Users(server_config(path).data_dir)
    if password_stdin:
        password = sys.stdin.buffer.readline().removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    else:
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True).encode()
    if not 0 < len(password) <= MAX_PASSWORD_BYTES:
        raise click.UsageError(f"The password must have 1 to {MAX_PASSWORD_BYTES} bytes.")
    account = User(name, Role[role.upper()], hash_password(password))
    with users.editing() as known:
        verb = "Replaced" if name in known else "Added"
        known[name] = account
    click.echo(f"{verb} {name}, an {role}.")


@user.command("list")
@config_option
@json_option
def list_users(path: Path, as_json: bool) -> None:
    """List the users and their roles."""
    rows = [(name, known.role.name.lower()) for name, known in Users(server_config(path).data_dir).read().items()]
    if as_json:
        print_json([{"name": name, "role": role} for name, role in rows])
    else:
        console().print(table(["Name", "Role"], rows) if rows else "There are no users.")


@user.command()
@click.argument("name")
@config_option
def remove(name: str, path: Path) -> None:
    """Remove a user, and end that user's sessions."""
    users = Users(server_config(path).data_dir)
    with users.editing() as known:
        if known.pop(name, None) is None:
            remedy = suggest(name, known) if known else "There are none."
            raise FaultError(Fault(str(users.path), None, f"there is no user {name}", remedy))
    click.echo(f"Removed {name}.")
