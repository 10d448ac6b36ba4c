from pathlib import Path

import numpy as np
import pytest

from da_adapt import adapt
from da_backbones import decode
from da_data import load_domain, sample
from data.sensor_files import SENSORS

ROLES = {"source": ("mnist", "train"), "target": ("usps", "train"), "test": ("usps", "test")}


@pytest.mark.slow
def test_digits_adapt_alike_in_8_10_and_16_bits_and_in_kelvin(real_data):
    domains = {
        role: sample(load_domain(real_data / name, split=split), 2000, seed=0)
        for role, (name, split) in ROLES.items()
    }
    accuracies = {}
    for sensor in ("8 bits", "10 bits", "16 bits", "kelvin"):
        for role, domain in domains.items():
            for index, label in enumerate(domain.labels):
                file = Path(
                    sensor, role, str(label), f"{index}.{'png' if 'bit' in sensor else 'tif'}"
                )
                file.parent.mkdir(parents=True, exist_ok=True)
                shades = np.asarray(decode(domain.image(index)).convert("L"))
                file.write_bytes(SENSORS[sensor](shades))
        source, target, test = (Path(sensor, role) for role in ROLES)
        run = adapt(source, target, Path(sensor, "run"), test=test, steps=300, backbone="conv6")
        accuracies[sensor] = run.metrics["accuracy"]
    print(accuracies)
    assert min(accuracies.values()) > 0.9
    assert max(accuracies.values()) - min(accuracies.values()) < 0.02
