"""One data set, written in every layout that is read. Each writer returns what a user types."""

import csv
import json
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import datasets

from data.user_files import picture


class Item(NamedTuple):
    number: int
    label: str
    split: str

    @property
    def name(self):
        return f"img {self.number}.png"

    @property
    def content(self):
        return picture(self.number)


def save(root, items, place):
    """Write each image at `place(item)`, and return the relative paths."""
    paths = [place(item) for item in items]
    for item, path in zip(items, paths, strict=True):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(item.content)
    return paths


def write_csv(file, rows, delimiter=","):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as opened:
        csv.writer(opened, delimiter=delimiter).writerows(rows)
    return file


def write_json(file, content):
    file.write_text(json.dumps(content, indent=1))
    return file


def write_lines(file, lines):
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return file


def flat(root, items):
    return zip(save(root, items, lambda x: f"images/{x.name}"), items, strict=True)


def by_split(items):
    return {split: [x for x in items if x.split == split] for split in ("train", "test")}


def folders(pattern, options=""):
    def write(root, items):
        save(root, items, lambda x: pattern.format(x=x, Split=x.split.title(), odd=x.number % 2))
        return f"{root}{options}"

    return write


def split_column(root, items):
    rows = [(x.split.upper(), x.label, path) for path, x in flat(root, items)]
    return write_csv(root / "all.csv", [("Subset", "Class", "File name"), *rows], ";")


def flag_column(root, items):
    rows = [(path, x.label, x.split == "train") for path, x in flat(root, items)]
    return write_csv(root / "all.tsv", [("path", "label", "is_training"), *rows], "\t")


def domain_column(root, items):
    rows = [(path, x.label, x.split, "New site") for path, x in flat(root, items)]
    rows += [(*save(root, [Item(-1, "", "")], lambda _: "other.png"), "other", "train", "old")]
    file = write_csv(root / "all.csv", [("path", "label", "split", "domain"), *rows])
    return f"{file}?domain=new_site"


def headless_list(root, items):
    lines = (f"{path}\t{x.label}\t{x.split}\t{x.number}" for path, x in flat(root, items))
    return write_lines(root / "all.txt", lines)


def spaced_list(root, items):
    return write_lines(root / "all.txt", (f"{p} {x.label} {x.split}" for p, x in flat(root, items)))


def ids(root, items):
    """Each split counts from 0 again, and a spreadsheet has dropped the zeros."""
    rows = []
    for split, part in by_split(items).items():
        save(root, part, lambda x, p=part, s=split: f"{s}_images/{p.index(x):04}.png")
        rows += [(number, x.label, split) for number, x in enumerate(part)]
    return write_csv(root / "labels.csv", [("id", "breed", "set"), *rows])


def paths_of_another_machine(root, items):
    paths = save(root, items, lambda x: f"photos/{x.number % 2}/{x.name}")
    rows = [
        ("C:\\Users\\me\\" + path.replace("/", "\\"), x.label, x.split)
        for path, x in zip(paths, items, strict=True)
    ]
    return write_csv(root / "annotations" / "all.csv", [("path", "label", "split"), *rows])


def metadata_csv(root, items):
    paths = save(root, items, lambda x: f"{x.split}/day{x.number % 2}/{x.name}")
    rows = [(path, x.label) for path, x in zip(paths, items, strict=True)]
    write_csv(root / "metadata.csv", [("file_name", "label"), *rows])
    return root


def metadata_jsonl(root, items):
    for split, part in by_split(items).items():
        save(root / "data" / split, part, lambda x: x.name)
        records = ({"file_name": x.name, "text": "a photo", "kind": x.label} for x in part)
        write_lines(root / "data" / split / "metadata.jsonl", map(json.dumps, records))
    return root


def metadata_parquet(root, items):
    records = [{"file_name": p, "label": x.label, "split": x.split} for p, x in flat(root, items)]
    datasets.Dataset.from_list(records).to_parquet(root / "metadata.parquet")
    return root


def one_hot(root, items):
    classes = sorted({x.label for x in items} | {"never seen"})
    for split, part in by_split(items).items():
        save(root / split, part, lambda x: x.name)
        rows = [(x.name, *(f" {int(x.label == name)}" for name in classes)) for x in part]
        write_csv(root / split / "_classes.csv", [("filename", *classes), *rows])
    return root


def tables_beside_folders(root, items):
    for split, part in by_split(items).items():
        save(root / split, part, lambda x: x.name)
        write_csv(
            root / f"{split}.csv", [("image_id", "target"), *((x.name, x.label) for x in part)]
        )
    write_csv(
        root / "sample_submission.csv", [("image_id", "target"), *((x.name, 0) for x in part)]
    )
    return root


def label_studio_short(root, items):
    records = [
        {"image": f"/data/upload/3/{n:08x}-{x.name.replace(' ', '_')}", "id": n, "annotator": 1}
        | {"animal": x.label, "split": x.split, "lead_time": n / 7, "annotation_id": n}
        for n, (_, x) in enumerate(flat(root, items))
    ]
    return write_json(root / "export.json", records)


def label_studio_full(root, items):
    def annotation(label, cancelled):
        result = [{"from_name": "choice", "type": "choices", "value": {"choices": [label]}}]
        return {"result": result, "was_cancelled": cancelled}

    tasks = [
        {
            "data": {"image": f"/data/local-files/?d={quote(path)}", "split": x.split},
            "annotations": [annotation("wrong", True), annotation(x.label, False)],
        }
        for path, x in flat(root, items)
    ]
    return write_json(root / "export.json", tasks)


def coco(root, items):
    classes = sorted({x.label for x in items})
    for split, part in by_split(items).items():
        save(root / split, part, lambda x: x.name)
        content = {
            "images": [{"id": x.number, "file_name": x.name} for x in part],
            "categories": [{"id": n + 1, "name": name} for n, name in enumerate(classes)],
            "annotations": [
                {"image_id": x.number, "category_id": classes.index(x.label) + 1} for x in part
            ],
        }
        write_json(root / split / "_annotations.coco.json", content)
    return root


def dataset(items):
    records = [{"image": {"bytes": x.content, "path": None}, "label": x.label} for x in items]
    return datasets.Dataset.from_list(records).cast_column("image", datasets.Image())


def parquet_with_a_split_column(root, items):
    dataset(items).add_column("split", [x.split for x in items]).to_parquet(root / "all.parquet")
    return root / "all.parquet"


def parquet_files(root, items):
    for split, part in by_split(items).items():
        dataset(part).to_parquet(root / "data" / f"{split}-00000-of-00001.parquet")
    return root


def dataset_dict(root, items):
    return datasets.DatasetDict({split: dataset(part) for split, part in by_split(items).items()})


def saved_to_disk(root, items):
    dataset_dict(root, items).save_to_disk(root)
    return root


LAYOUTS = {
    "split folders": folders("{Split}ing/{x.label}/{x.name}"),
    "wrapped split folders": folders("set/seg_{x.split}/seg_{x.split}/{x.label}/{x.name}"),
    "splits inside classes": folders("{x.label}/{x.split}/{x.name}"),
    "domain folders": folders("site{odd}/{x.split}/images/{x.label}/{x.name}", "?label=subfolders"),
} | {
    write.__name__: write
    for write in (
        *(split_column, flag_column, domain_column, headless_list, spaced_list, ids),
        *(paths_of_another_machine, metadata_csv, metadata_jsonl, metadata_parquet, one_hot),
        *(tables_beside_folders, label_studio_short, label_studio_full, coco),
        *(parquet_with_a_split_column, parquet_files, dataset_dict, saved_to_disk),
    )
}


def contents(domain):
    images = map(domain.image, range(len(domain)))
    return [x if isinstance(x, bytes) else Path(x).read_bytes() for x in images]
