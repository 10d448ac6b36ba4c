import re
import threading
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from ship.stand_in_hub import TOKEN, StandInHub


@pytest.fixture(autouse=True)
def hub(tmp_path_factory, monkeypatch):
    """A stand-in Hub, an empty cache and a token. No test here can reach the real ones."""
    home = tmp_path_factory.mktemp("hub-home")
    with StandInHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        # The client reads its environment once, on import; child processes read it again.
        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        for name, value in {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": str(constants.DEFAULT_ETAG_TIMEOUT),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_TOKEN": TOKEN,
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(_http, "time", SimpleNamespace(sleep=lambda seconds: None))
        # The client reads a 401 as "no such repository" only from an https address.
        over_http = _http.REPO_API_REGEX.pattern.replace("^https:", "^http:")
        monkeypatch.setattr(_http, "REPO_API_REGEX", re.compile(over_http, re.VERBOSE))
        yield server
        server.shutdown()
