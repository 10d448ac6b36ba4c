"""The project's checks. They run in the current environment, so that torch is installed once."""

import nox

nox.options.default_venv_backend = "none"
# All but `tests` use one core, and run beside it.
nox.options.parallel = 2

_CORE = [f"tests/{part}" for part in ("data", "devices", "losses", "ship", "solvers", "train")]
_ON_FLOORS = [
    "tests/data/test_image_files.py",
    "tests/data/test_tables_and_hub.py",
    "tests/ship/test_download.py",
    "tests/ship/test_format_version_1.py",
    "tests/ship/test_fast_route.py",
]


@nox.session(allow_parallel=True)
def tests(session: nox.Session) -> None:
    session.run(
        "pytest", "-q", "-n", "logical", "--maxprocesses=4", "--dist=loadfile", *session.posargs
    )


@nox.session(allow_parallel=True)
def lint(session: nox.Session) -> None:
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session(allow_parallel=True)
def types(session: nox.Session) -> None:
    session.run("mypy")


@nox.session(allow_parallel=True)
def packaging(session: nox.Session) -> None:
    """Build every distribution, and install each outside the checkout."""
    session.run("pytest", "-q", "-m", "packaging and not slow", "tests/packaging", *session.posargs)


@nox.session(allow_parallel=True)
def floors(session: nox.Session) -> None:
    """A few tests, with the oldest allowed libraries laid over this environment, but its torch."""
    required = nox.project.load_toml()["project"]["dependencies"]
    overlay = str(session.cache_dir / "site-packages")  # Under any other name, dill fails.
    oldest = "--resolution=lowest-direct", "--no-deps", "--exact", "--target", overlay
    session.run("uv", "pip", "install", "-q", *oldest, *(x for x in required if "torch" not in x))
    # A newer version of a library may list a pytest plugin that the older one lacks.
    env = {"PYTHONPATH": overlay, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    session.run("pytest", "-q", *(session.posargs or _ON_FLOORS), env=env)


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
def bench(session: nox.Session) -> None:
    """A script of apps/bench, with its options: `nox -s bench -- compare --rounds 1`."""
    script, *options = session.posargs or ["compare"]
    session.run("python", f"apps/bench/{script}.py", *options, env={"PYTHONPATH": "apps/reproduce"})


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Accuracy on real data (set DA_DATA), and behaviour at scale."""
    session.run("pytest", "-v", "-m", "slow", *session.posargs)
