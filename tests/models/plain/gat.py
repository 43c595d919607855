"""GAT from torch-geometric's sparse layers."""

from torch_geometric.nn import GATConv

from tests.models.plain.gcn import Plain


def gat_conv(ours):
    heads, per_head = ours.sender.shape
    conv = GATConv(heads * per_head, per_head, heads)
    conv.load_state_dict(
        {
            "lin.weight": ours.linear.weight,
            "att_src": ours.sender[None],
            "att_dst": ours.receiver[None],
            "bias": ours.bias,
        }
    )
    return conv


def plain(network):
    return Plain(network, gat_conv)
