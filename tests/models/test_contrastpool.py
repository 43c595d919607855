import pytest
import torch

from edgequad_lib.models.base import Batch
from edgequad_lib.models.contrastpool import ContrastPool
from tests.models.graph_cases import correlations, prepared
from tests.models.plain.compare import assert_same
from tests.models.plain.contrastpool import plain


@pytest.mark.parametrize("options", [{}, {"groups": 0, "depth": 1, "activation": "gelu"}])
def test_equals_its_transcription(options):
    network, batch = prepared(ContrastPool, width=7, **options)
    assert_same(network, plain(network), batch)


def test_the_mean_readout_is_the_sum_over_the_number_of_clusters():
    embeddings = {}
    for readout in ("sum", "mean"):
        torch.manual_seed(0)
        network, batch = prepared(ContrastPool, readout=readout)
        embeddings[readout] = network(batch).embedding
    torch.testing.assert_close(embeddings["mean"] * network.assign.out_features, embeddings["sum"])


def test_the_contrast_graph_peaks_where_the_classes_differ():
    torch.manual_seed(0)
    matrices, labels = correlations(200, 12), torch.arange(200) % 2
    matrices[labels == 1, 2, 7] += 0.4
    network = ContrastPool(12, 2)
    network.prepare(Batch(matrices, labels))
    assert divmod(int(network.contrast()[0].argmax()), 12) == (2, 7)
