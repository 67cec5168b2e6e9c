"""Who may call the server."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from deepspeech2.serving.limits import Refusal


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def admit(connection: HTTPConnection, token: str | None) -> None:
    headers = connection.headers
    if token is None:
        # Any web page can make a browser call 127.0.0.1, even under a name of its own.
        names = [f"//{headers.get('host', 'localhost')}", headers.get("origin", "//localhost")]
        if not all(is_loopback(_host_of(name)) for name in names):
            raise Refusal(403, "foreign_origin", "Without a token, only pages and programs on localhost are served.")
        return
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        # A browser cannot set a WebSocket's headers.
        given = connection.query_params.get("token", "") if connection.scope["type"] == "websocket" else ""
    if not secrets.compare_digest(given.strip().encode(), token.encode()):
        raise Refusal(
            401, "invalid_api_key", "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
        )
