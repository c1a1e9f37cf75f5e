"""The page's server. It listens on the loopback address alone, and the page may load nothing from elsewhere."""

import logging
import secrets
import socket
import webbrowser
from typing import Any

import flask
import jinja2
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.serving import make_server

from onevector.errors import OnevectorError
from onevector.play.models import MOST_CHARACTERS, Playground
from onevector.report.page import templates

_HOST = "127.0.0.1"


def create_app(playground: Playground) -> flask.Flask:
    app, pages = (
        flask.Flask(__name__, static_folder=None),
        templates(jinja2.PackageLoader("onevector.play", "templates")),
    )
    # Checking the host's name keeps another site from reaching the page by pointing its own name at this address.
    app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=100_000)

    @app.get("/")
    def page() -> flask.Response:
        nonce = secrets.token_urlsafe()
        response = flask.make_response(pages.get_template("play.html").render(playground=playground, nonce=nonce))
        response.headers["Content-Security-Policy"] = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src "
            "data:"
        )
        return response

    @app.post("/translate")
    def translate() -> dict[str, Any]:
        body = flask.request.get_json()
        if not isinstance(body, dict) or not isinstance(body.get("text"), str):
            raise OnevectorError('Send JSON like {"text": "A sentence."}.')
        example, notice, readable = playground.answer(body["text"].encode(errors="replace").decode())
        macros: Any = pages.get_template("attention.html").module
        return {"html": str(macros.translations(example)), "notice": notice, "readable": readable}

    @app.errorhandler(OnevectorError)
    def refuse(error: OnevectorError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(RequestEntityTooLarge)
    def refuse_large(_: Exception) -> tuple[dict[str, str], int]:
        return {"error": f"That is too long: the limit is {MOST_CHARACTERS:,} characters. Shorten it."}, 413

    return app


def serve(playground: Playground, port: int, open_browser: bool) -> None:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise OnevectorError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server(_HOST, port, create_app(playground), threaded=True, fd=listener.fileno())
    address = f"http://{_HOST}:{listener.getsockname()[1]}/"
    print(f"Open {address} in a browser. Ctrl-C stops.", flush=True)
    if open_browser:
        webbrowser.open(address)
    server.serve_forever()
