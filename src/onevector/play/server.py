"""The page's server. The page may load nothing from elsewhere."""

import ipaddress
import logging
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import flask
import jinja2
import torch
import waitress
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge, ServiceUnavailable

from onevector.errors import OnevectorError
from onevector.play.models import MOST_CHARACTERS, Task
from onevector.reporting.page import templates

# Requests that may wait for the models at once. Curves have as many places again, so they never crowd out an answer.
MOST_WAITING = 96
_USUAL_PORT = 8642  # the same each time, so that a link lasts


def create_app(tasks: dict[str, Task], host: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 100_000
    app.json.sort_keys = False  # type: ignore[attr-defined]
    pages = templates(jinja2.PackageLoader("onevector.play", "templates"))
    answers = threading.Semaphore(MOST_WAITING)
    curves = threading.Semaphore(MOST_WAITING)
    has_decoder_only = any(
        model.translator.model.encoder is None for task in tasks.values() for model in task.models.values()
    )
    names = {"localhost", host.lower(), socket.gethostname().lower(), f"{socket.gethostname().lower()}.local"}

    @app.before_request
    def check_host() -> None:
        """Or another site could reach the page, by pointing its own name at this address."""
        with suppress(ValueError):
            name = urlsplit(f"//{flask.request.host}").hostname or ""
            if name in names or ipaddress.ip_address(name):
                return
        raise BadRequest("Open the page by the address that `onevector play` printed.")

    @app.get("/")
    def page() -> flask.Response:
        nonce = secrets.token_urlsafe()
        response = flask.make_response(
            pages.get_template("play.html").render(tasks=tasks, nonce=nonce, has_decoder_only=has_decoder_only)
        )
        own = f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
        response.headers["Content-Security-Policy"] = f"default-src 'none'; {own}; connect-src 'self'; img-src data:"
        return response

    @app.post("/translate")
    def translate() -> dict[str, Any]:
        with _admitted(answers, tasks) as (task, sentence):
            outputs = task.outputs(sentence)
        html = pages.get_template("outputs.html").render(outputs=outputs, is_echo=task.is_echo)
        readable = {name: output.readable for name, output in outputs.items()}
        return {"html": html, "notice": task.notice(sentence), "readable": readable}

    @app.post("/curve")
    def curve() -> dict[str, Any]:
        with _admitted(curves, tasks) as (task, sentence):
            return task.curve(sentence)

    @app.errorhandler(OnevectorError)
    def refuse(error: OnevectorError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[dict[str, Any], int]:
        too_long = f"That is too long: the limit is {MOST_CHARACTERS:,} characters. Shorten it."
        return {"error": too_long if isinstance(error, RequestEntityTooLarge) else error.description}, error.code or 500

    return app


@contextmanager
def _admitted(places: threading.Semaphore, tasks: dict[str, Task]) -> Iterator[tuple[Task, str]]:
    """The request's task and sentence, if there is room for it in the queue."""
    try:
        body = flask.request.get_json()
    except RecursionError:
        body = None
    if not isinstance(body, dict) or not isinstance(body.get("text"), str) or body.get("task") not in [None, *tasks]:
        raise OnevectorError(f'Send JSON like {{"text": "A sentence.", "task": "{next(iter(tasks))}"}}.')
    task = tasks[body.get("task") or next(iter(tasks))]
    sentence = task.sentence(body["text"].encode(errors="replace").decode())
    if not places.acquire(blocking=False):
        raise ServiceUnavailable("Too many people are asking at once. Try again in a moment.")
    try:
        yield task, sentence
    finally:
        places.release()


def _listen(host: str, port: int | None) -> socket.socket:
    try:
        address = host, _USUAL_PORT if port is None else port
        return socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        raise OnevectorError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error


def _most_connections() -> int:
    """Each is an open file, and macOS gives a process only 256 unless it asks for more."""
    if sys.platform == "win32":
        return 400
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 512), hard))
    return min(400, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 64)


def serve(tasks: dict[str, Task], host: str, port: int | None, open_browser: bool) -> None:
    listener = _listen(host, port)
    bound, port = listener.getsockname()[:2]
    is_everywhere = ipaddress.ip_address(bound).is_unspecified
    own = ("::1" if ":" in bound else "127.0.0.1") if is_everywhere else bound
    address = f"http://[{own}]:{port}/" if ":" in own else f"http://{own}:{port}/"
    print(f"Open {address} in a browser. Ctrl-C stops.", flush=True)
    if is_everywhere:
        print(f"Others on your network can open http://ADDRESS:{port}/, with this machine's IP address.", flush=True)
    if open_browser:
        webbrowser.open(address)
    torch.set_num_threads(1)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    limits = {"threads": 2 * MOST_WAITING + 8, "connection_limit": _most_connections(), "max_request_body_size": 10**6}
    waitress.serve(create_app(tasks, host), sockets=[listener], **limits)
