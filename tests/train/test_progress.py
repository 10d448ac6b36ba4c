import re
import sys

import tqdm.std

from da_train import progress_bar


def a_minute_of_steps(monkeypatch, label):
    now = [0.0]
    monkeypatch.setattr(tqdm.std, "time", lambda: now[0])
    with progress_bar(label, 520, "step") as bar:
        for _ in range(520):
            now[0] += 1 / 8
            bar.set_postfix({"loss": 0.5}, refresh=False)
            bar.update()


def test_a_log_gets_a_line_every_ten_seconds(monkeypatch, capsys):
    a_minute_of_steps(monkeypatch, "tpn")
    lines = capsys.readouterr().err.removesuffix("\n").split("\n")
    steps = [int(re.fullmatch(r"tpn: (\d+)/520 \[[ -~]+\]", line)[1]) for line in lines]
    assert steps == [0, 80, 160, 240, 320, 400, 480, 520]
    assert "loss=0.5" in lines[1]


def test_a_terminal_gets_one_line_that_is_drawn_again(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    a_minute_of_steps(monkeypatch, "tpn")
    shown = capsys.readouterr().err
    assert (shown.count("\n"), shown.count("\r") > 100) == (1, True)


def test_without_a_label_nothing_is_shown(monkeypatch, capsys):
    a_minute_of_steps(monkeypatch, None)
    assert capsys.readouterr().err == ""
