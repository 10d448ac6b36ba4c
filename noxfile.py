"""The project's checks. They run in the current environment, so that torch is installed once."""

import nox

nox.options.default_venv_backend = "none"

_CORE = [f"tests/{part}" for part in ("data", "devices", "losses", "ship", "solvers", "train")]


@nox.session
def lint(session: nox.Session) -> None:
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    session.run(
        "pytest", "-q", "-n", "logical", "--maxprocesses=4", "--dist=loadfile", *session.posargs
    )


@nox.session
def packaging(session: nox.Session) -> None:
    """Build every distribution, and install each outside the checkout."""
    session.run("pytest", "-q", "-m", "packaging and not slow", "tests/packaging", *session.posargs)


@nox.session(default=False)
def core(session: nox.Session) -> None:
    """The tests that need no browser and no POSIX signals, for macOS and Windows."""
    session.run("pytest", "-q", *(session.posargs or _CORE))


@nox.session(default=False, venv_backend="uv")
def lowest(session: nox.Session) -> None:
    """The same tests in a new environment, with the oldest libraries that the project allows."""
    session.install("--resolution=lowest-direct", "-e", ".[dicom,heic,onnx]")
    session.install("hypothesis", "pytest", "tensorboard")
    core(session)


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Accuracy on real data (set DA_DATA), and behaviour at scale."""
    session.run("pytest", "-v", "-m", "slow", *session.posargs)
