import json
from itertools import combinations

import pytest

from edgequad_lib.models.registry import MODELS
from edgequad_lib.training.revisions import REVISIONS
from tests.experiments import pins

PINS = json.loads(pins.FILE.read_text())
RENEW = "python -m tests.experiments.pins"


@pytest.mark.parametrize("part", [*REVISIONS, *MODELS])
def test_an_output_changes_only_with_its_revision(part):
    pinned = PINS[part]
    assert pinned["revision"] == pins.revision(part), f"Run {RENEW}"
    assert set(pinned) == {"revision", *pins.PARTS[part]}, f"Run {RENEW}"
    for variant, now in pins.outputs(part).items():
        assert pins.gap(now, pinned[variant]) <= pins.tolerance(part), (
            f"{part} ({variant}) now gives {now}, not {pinned[variant]}, so stored fits are "
            f"outdated. If that is meant, raise its revision and run {RENEW}"
        )


@pytest.mark.parametrize("part", [part for part in PINS if len(pins.PARTS[part]) > 1])
def test_no_variant_could_pass_for_another(part):
    pinned = PINS[part]
    alike = [
        (first, second)
        for first, second in combinations(pins.PARTS[part], 2)
        if pins.gap(pinned[first], pinned[second]) < 10 * pins.tolerance(part)
    ]
    assert alike == []
