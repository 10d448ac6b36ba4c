import shutil
from pathlib import Path

from record import PAGE, tables
from tables import update_pages


def test_the_page_shows_the_record(tmp_path):
    copy = Path(shutil.copy(PAGE, tmp_path))
    update_pages([copy], "speed", tables())
    assert copy.read_text("utf-8") == PAGE.read_text("utf-8")
