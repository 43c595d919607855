import pytest

from edgequad_lib.models.gmt import GMT
from tests.models.graph_cases import prepared, with_ties
from tests.models.plain.compare import assert_same
from tests.models.plain.gmt import plain


@pytest.mark.parametrize("options", [{}, {"depth": 1, "prior": 0.85, "bottleneck_weight": 3}])
def test_equals_its_transcription(options):
    network, batch = prepared(GMT, width=7, **options)
    assert_same(network, plain(network), with_ties(batch))
