import json

import pytest

from edgequad_lib.experiments.revisions import REVISIONS
from edgequad_lib.models.registry import MODELS
from tests.experiments import pins


@pytest.mark.parametrize("part", [*REVISIONS, *MODELS])
def test_an_output_changes_only_with_its_revision(part):
    pinned, now = json.loads(pins.FILE.read_text())[part], pins.current(part)
    assert now["revision"] == pinned["revision"], "Run python -m tests.experiments.pins"
    assert pins.same_output(now, pinned), (
        f"{part} now gives {now['output']}, not {pinned['output']}, so stored fits are outdated. "
        "If that is meant, raise its revision and run python -m tests.experiments.pins"
    )
