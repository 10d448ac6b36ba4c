"""Serving the labelling page to this machine's own browser, and to nobody else."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, NotFound
from werkzeug.serving import WSGIRequestHandler, make_server

from da_adapt.labelling.page import page, state
from da_adapt.labelling.sitting import Sitting

_LOOPBACK, _OWN_NAMES = "127.0.0.1", ("127.0.0.1", "localhost")
_SIDES = {"/picture": 768, "/large": 2048}
_MORE_IMAGES = 20
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Site:
    """The page and its requests, as a WSGI application."""

    def __init__(self, sitting: Sitting):
        self.sitting, self.token = sitting, secrets.token_urlsafe(24)
        self.finished = threading.Event()
        self._result: str | None = None
        self._finishing = threading.Lock()
        self._picture = lru_cache(64)(sitting.pictures.shown)

    def finish(self) -> str:
        """Once, however many tabs and keys ask for it."""
        with self._finishing:
            self._result = self._result or self.sitting.finish()
            return self._result

    def __call__(self, environ: Any, start_response: Any) -> Any:
        request = Request(environ)
        request.max_content_length = 10_000
        try:
            self._admit(request)
            response = self._respond(request)
        except HTTPException as refusal:
            response = _json({"error": refusal.description}, refusal.code or 400)
        except (ValueError, OSError) as error:
            response = _json({"error": str(error)}, 400 if isinstance(error, ValueError) else 500)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response(environ, start_response)

    def _admit(self, request: Request) -> None:
        """Any port may be named, as SSH can forward this one to another."""
        own = f"http://{request.headers.get('Host', '')}"
        if urlsplit(own).hostname not in _OWN_NAMES or request.origin not in (None, own):
            raise Forbidden("This page answers only to itself.")
        foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if foreign and request.headers.get("Sec-Fetch-Mode") != "navigate":
            raise Forbidden("This page answers only to itself.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), self.token.encode()):
            raise Forbidden("Open the whole address that the command printed last.")

    def _respond(self, request: Request) -> Response:
        sitting = self.sitting
        match request.method, request.path:
            case "GET", "/":
                return Response(page(sitting), mimetype="text/html")
            case "GET", path if path in _SIDES:
                content, kind = self._picture(self._image(request.args["image"]), _SIDES[path])
                keep = {"Cache-Control": "private, max-age=3600"}
                return Response(content, mimetype=f"image/{kind}", headers=keep)
            case "GET", "/state":
                return _json(state(sitting))
            case "POST", "/answer":
                self._change(partial(self._answer, request.get_json()))
                return _json(state(sitting))
            case "POST", "/more":
                self._change(partial(sitting.go_on, _MORE_IMAGES))
                return _json(state(sitting))
            case "POST", "/finish":
                response = _json({"result": self.finish()})
                response.call_on_close(self.finished.set)
                return response
        raise NotFound

    def _change(self, change: partial[None]) -> None:
        with self._finishing:
            if self._result:
                raise BadRequest("This sitting has ended; run the command again to go on.")
            change()

    def _answer(self, body: Any) -> None:
        match body:
            case {"image": str(image), "answer": str() | None as text}:
                answer = None if text is None else self.sitting.meaning(text)
                self.sitting.record({self._image(image): answer})
            case _:
                raise BadRequest("An answer needs an image and a label.")

    def _image(self, image: str) -> str:
        if self.sitting.objection(image):
            raise NotFound("No such image is being asked about.")
        return image


@contextmanager
def serving(site: Site, port: int = 0) -> Iterator[str]:
    """Yields the page's address. Port 0 is any that is free."""
    server = make_server(_LOOPBACK, port, site, threaded=True, request_handler=_Quiet)
    thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
    thread.start()
    try:
        yield f"http://{_LOOPBACK}:{server.port}/?token={site.token}"
    finally:
        server.shutdown()
        thread.join()


class _Quiet(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log(self, *arguments: Any) -> None:
        """Nothing: the lines would bury the address, and hold the token."""


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, mimetype="application/json")
