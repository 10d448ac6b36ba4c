import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from da_adapt import adapt
from da_adapt.read.inputs import Inputs
from da_backbones import Classifier, ImageError, decode, default_preprocessing, formats, verify
from data.sensor_files import SENSORS, dicom, png, save_again, scaled, three, tiff
from data.user_files import encoded
from drawing import CLASSES, draw
from ship.untrained import untrained

RAMP = np.tile(np.linspace(0, 255, 64).round().astype(np.uint8), (64, 1))
COLOUR = np.dstack([RAMP, RAMP.T, np.full_like(RAMP, 90)])
QUICK = {"method": "tpn", "backbone": "lenet", "steps": 30, "quiet": True}


def shades(domain, name):
    return np.asarray(decode(name, value_range=domain.value_range).convert("L"), int)


def write(folder, save, count=4):
    """Drawings that span all shades, saved by `save`. Returns each file's true shades."""
    random, truth = np.random.default_rng(0), {}
    for name in CLASSES:
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            file = Path(folder, name, f"{number}.tif")
            truth[file] = np.asarray(draw(name, random))
            file.write_bytes(save(truth[file]))
    return truth


@pytest.mark.parametrize("sensor", SENSORS)
def test_every_sensor_gives_the_same_pictures(sensor):
    truth = write("d", SENSORS[sensor])
    domain = Inputs.load("d", None, None, None).source
    assert max(np.abs(shades(domain, file) - true).max() for file, true in truth.items()) <= 1


def test_one_range_for_the_domain_keeps_a_warm_image_brighter_than_a_cool_one():
    write("d", SENSORS["kelvin"])
    for name, low in (("cool", 285), ("warm", 309)):
        Path(f"d/bar/{name}.tif").write_bytes(tiff(scaled(RAMP, low, low + 6, "f4")))
    domain = Inputs.load("d", None, None, None).source
    cool, warm = (shades(domain, f"d/bar/{name}.tif") for name in ("cool", "warm"))
    assert [cool.min(), cool.max(), warm.min(), warm.max()] == [0, 51, 204, 255]


@pytest.mark.parametrize("odd", [np.nan, np.inf, -9999, -3.4e38, 65535])
def test_fill_values_and_hot_pixels_do_not_set_the_range(odd):
    def save(true):
        values = scaled(true, 285, 315, "f4")
        values[:3] = odd
        return tiff(values)

    truth = write("d", save)
    domain = Inputs.load("d", None, None, None).source
    assert all(np.abs(shades(domain, file) - true)[3:].max() <= 1 for file, true in truth.items())


@pytest.mark.parametrize("sensor", ["10 bits", "kelvin", "CT"])
def test_the_model_keeps_the_range_so_one_image_predicts_as_in_the_run(da, shapes, sensor):
    source = save_again(shapes / "source", Path("s"), "16 bits")
    target, test = (save_again(shapes / x, Path(x), sensor) for x in ("target", "test"))
    run = adapt(source, target, "run", test=test, **QUICK)
    assert run.metrics["accuracy"] > 0.8
    evaluated = json.loads(da("evaluate", "run", test, "--json")[1])
    assert evaluated["per_class"] == run.metrics["per_class"]
    model = Classifier.from_pretrained("run")
    for row in list(csv.DictReader(io.StringIO(da("predict", "run", test)[1])))[::9]:
        ((label, confidence),) = model.predict(row["path"])
        assert (label, confidence) == (row["label"], pytest.approx(float(row["confidence"]), 1e-4))
        assert row["confidence"][:6] in da("predict", "run", row["path"])[1]

    for command in ("evaluate", "predict"):
        status, out, errors = da(command, "run", source)
        assert (status, out) == (1, "")
        assert '"s?range=0..65535"' in errors
    assert json.loads(da("evaluate", "run", "s?range=0..65535", "--json")[1])["accuracy"] > 0.8


def test_a_model_of_8_bit_images_asks_for_the_range_and_then_predicts_the_same(da, model_folder):
    Path("a.png").write_bytes(png(RAMP))
    Path("b.png").write_bytes(SENSORS["10 bits"](RAMP))
    status, _, errors = da("predict", model_folder, "b.png")
    assert status == 1
    assert '"b.png?range=0..1023"' in errors
    _, first, second = da("predict", model_folder, "a.png", "b.png?range=0..1023")[1].splitlines()
    assert second == first.replace("a.png", "b.png")


def test_a_model_of_format_1_reads_16_bits_as_it_was_trained_to(da):
    untrained().save_pretrained("model")
    config = json.loads(Path("model/config.json").read_text())
    del config["preprocessing"]["value_range"]
    Path("model/config.json").write_text(json.dumps(config | {"format_version": 1}))
    values = scaled(RAMP, 0, 4095, "u2")
    Path("a.png").write_bytes(png((values / 257).round().astype(np.uint8)))
    Path("b.png").write_bytes(png(values))
    status, out, errors = da("predict", "model", "a.png", "b.png")
    assert (status, out.splitlines()[1][1:]) == (0, out.splitlines()[2][1:])
    assert "range=0..4095" in errors


@pytest.mark.parametrize("command", [["check"], ["adapt", "--out", "run"]])
@pytest.mark.parametrize(
    ("save", "options"),
    [
        (lambda s: png(s // 100), ""),
        (lambda s: tiff(np.full(s.shape, 300, "f4")), ""),
        (lambda s: tiff(np.full(s.shape, np.nan, "f4")), ""),
        (lambda s: png(np.dstack([three(s), 0 * s])), ""),
        (SENSORS["10 bits"], "?range=0..65535"),
    ],
    ids=["dark", "constant", "no values", "invisible", "wrong range"],
)
def test_a_blank_domain_is_an_error(da, shapes, command, save, options):
    write("t", save)
    status, _, errors = da(*command, shapes / "source", f"t{options}")
    assert status == 1
    assert "nearly constant" in errors


@pytest.mark.parametrize("extra", [None, ["unspecified"], ["unassalpha"]])
def test_a_fourth_band_is_no_transparency(extra):
    bands = np.dstack([COLOUR, 30 + RAMP // 4])
    file = tiff(bands, photometric="rgb", extrasamples=extra or ["unspecified"])
    if extra is None:  # Give the tag ExtraSamples a private number.
        file = file.replace((338).to_bytes(2, "little") + b"\3\0", b"\xe8\xfd\3\0", 1)
    assert np.array_equal(decode(file), COLOUR)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_real_transparency_lies_on_white(kind):
    opacity = np.where(RAMP < 200, 255, RAMP - 200).astype(np.uint8)
    picture = Image.fromarray(np.dstack([COLOUR, opacity]))
    expected = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    assert np.array_equal(decode(encoded(picture, kind, lossless=True)), expected.convert("RGB"))


def test_a_png_with_large_metadata_is_read():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "n" * 2**22, zip=True)
    file = encoded(Image.fromarray(COLOUR), pnginfo=notes)
    assert np.array_equal(decode(file), COLOUR)
    assert verify(file) == (64, 64)


@pytest.mark.parametrize("backbone", ["siglip2", "resnet18", "vit_small_patch16_224", "lenet"])
def test_an_object_at_the_edge_is_seen(backbone):
    wide = np.zeros((60, 300), np.uint8)
    wide[:12, :15] = 255
    assert default_preprocessing(backbone)(png(wide)).max() > 250


def heic(picture, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(picture).save(file, quality=95, **options)
    return file.getvalue()


def test_a_phones_heic_is_read_upright():
    stored = Image.fromarray(np.rot90(COLOUR).copy())
    stored.getexif()[ExifTags.Base.Orientation] = 6
    file = heic(Image.fromarray(np.rot90(COLOUR).copy()), exif=stored.getexif().tobytes())
    assert np.abs(np.asarray(decode(file), int) - COLOUR).mean() < 3


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.HEIC", "pillow_heif", "heic"), ("IM01", "pydicom", "dicom")]
)
def test_without_its_extra_the_message_names_it(da, model_folder, monkeypatch, name, module, extra):
    content = heic(Image.fromarray(COLOUR)) if extra == "heic" else dicom(RAMP.astype("u2"))
    for label in "xy":
        Path("d", label).mkdir(parents=True)
        Path("d", label, name).write_bytes(content + label.encode() * 2)
    for loaded in [name for name in sys.modules if name.partition(".")[0] == module]:
        monkeypatch.setitem(sys.modules, loaded, None)
    commands = ["check"], ["predict", model_folder], ["adapt", "--out", "run", "d"]
    for command in commands:
        status, _, errors = da(*command, "d")
        assert status == 1
        assert f"`{extra}` extra" in errors


def test_a_200_megapixel_jpeg_is_read_at_a_reduced_scale():
    large = Image.fromarray(RAMP).resize((16320, 12240), Image.Resampling.NEAREST)
    notes = Image.Exif()
    notes[ExifTags.Base.MakerNote] = encoded(
        Image.fromarray(RAMP), "JPEG"
    )  # A second frame header.
    file = encoded(large, "JPEG", quality=50, exif=notes)
    assert (verify(file), decode(file, at_least=448).size) == ((16320, 12240), (2040, 1530))
    assert np.abs(default_preprocessing("lenet", 64, 1)(file)[..., 0] - RAMP.astype(int)).max() <= 4


def test_a_lack_of_memory_is_given_as_the_reason(monkeypatch):
    def exhausted(image):
        raise MemoryError

    monkeypatch.setattr(formats, "_content", exhausted)
    with pytest.raises(ImageError, match="not enough memory"):
        decode(png(RAMP))


def test_verify_refuses_what_decode_refuses():
    below_zero = encoded(
        Image.fromarray(np.linspace(-900, -100, 64, dtype="f").reshape(8, 8)), "TIFF"
    )
    for read in (decode, verify):
        with pytest.raises(ImageError, match="outside the range"):
            read(below_zero)
    assert verify(below_zero, (-1000, 0)) == (8, 8)
