"""JSON files that name images, as tables: records, Label Studio's exports, and COCO."""

import json
from pathlib import Path
from typing import Any

from da_data.columns import LABEL_COLUMNS, SEVERAL, Table, plain
from da_data.errors import DataError
from da_data.files import named_like_an_image
from da_data.listings import read_text

type Record = dict[str, Any]


def json_table(file: Path) -> Table:
    try:
        numbered = list(_numbered_records(file))
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        if isinstance(error, DataError):
            raise
        raise DataError(
            f"{file} does not list images; it should hold records such as "
            '{"path": "a.jpg", "label": "cat"}'
        ) from error
    header = list({key: None for _, record in numbered for key in record})
    rows = [tuple(as_cell(record.get(key)) for key in header) for _, record in numbered]
    return Table.of_rows(file, header or ["path"], rows, [n for n, _ in numbered], "item")


def as_cell(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, dict):
        return as_cell(value.get("choices") or value.get("path"))
    if isinstance(value, list):
        return SEVERAL.join(dict.fromkeys(map(as_cell, value)))
    if value is None or value != value:  # NaN
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _numbered_records(file: Path) -> list[tuple[int, Record]]:
    text = read_text(file)
    number = 0
    try:
        if file.suffix.lower() == ".json" and "}\n{" not in text[: text.find("\n") + 2]:
            items = list(enumerate(_items(json.loads(text)), 1))
        else:
            items = []
            for number, line in enumerate(text.split("\n"), 1):
                items += [(number, json.loads(line))] if line.strip() else []
    except json.JSONDecodeError as error:
        raise DataError(f"{file}, line {number or error.lineno}: not JSON ({error.msg})") from error
    return [(number, record) for number, item in items for record in _records(item)]


def _items(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    if {"images", "annotations", "categories"} <= content.keys():
        names = {category["id"]: category["name"] for category in content["categories"]}
        labels: dict[object, list[str]] = {}
        for annotation in content["annotations"]:
            labels.setdefault(annotation["image_id"], []).append(names[annotation["category_id"]])
        return [{"path": x["file_name"], "label": labels.get(x["id"])} for x in content["images"]]
    if any(map(named_like_an_image, content)):
        return [
            {"path": path, **value} if isinstance(value, dict) else [path, value]
            for path, value in content.items()
        ]
    (only_list,) = (value for value in content.values() if isinstance(value, list))
    return only_list


def _records(item: Any) -> list[Record]:
    if isinstance(item, str):
        return [{"path": item}]
    if isinstance(item, list):
        path, label = item
        return [{"path": path, "label": label}]
    if not isinstance(item.get("data"), dict):
        return [item]
    # Label Studio's full export: a record for each annotation, as in its short one.
    answers = [
        {x["from_name"]: x["value"] for x in annotation["result"] if "choices" in x["value"]}
        for annotation in item.get("annotations", ())
        if not annotation.get("was_cancelled")
    ]
    # Imported data often carries an old guess, which must not pass for the annotators' label.
    data = {k: v for k, v in item["data"].items() if plain(k) not in LABEL_COLUMNS}
    return [data | answer for answer in answers or [{}]]
