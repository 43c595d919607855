# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Pooling and contrast
#
# A [message-passing network](message_passing.ipynb) applies the same weights to every region, then
# averages them all. If a disorder touches five regions in a hundred, the average dilutes them
# twentyfold. **How can a network learn which regions deserve attention?**
#
# `braingnn` gives each region its own weights, and discards the regions that score low.
# `contrastpool` and `contrasformer` look at how the training classes differ, and let that
# difference guide the network. All three are baselines of {cite:t}`brainood`.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch
from myst_nb import glue
from torch.nn.functional import cosine_similarity, normalize
from torch.testing import assert_close

from edgequad_lib.analysis.style import SEQUENTIAL, use_style
from edgequad_lib.models.base import Batch
from edgequad_lib.models.braingnn import BrainGNN
from edgequad_lib.models.contrasformer import Contrasformer, cluster_loss, contrastive_loss
from edgequad_lib.models.contrastpool import ContrastPool

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
torch.set_grad_enabled(False)
use_style()
# %% [markdown]
# We simulate 16 regions in four modules. In patients, regions 0 and 1 also share a signal with
# regions 8 and 9. One subject, `C`, serves for the derivations.

# %%
n_subjects, n_regions = 256, 16
labels = torch.arange(n_subjects) % 2
series = torch.randn(n_subjects, n_regions, 100)
series += 0.7 * torch.randn(n_subjects, 4, 100).repeat_interleave(4, dim=1)
series[:, [0, 1, 8, 9]] += 0.7 * labels[:, None, None] * torch.randn(n_subjects, 1, 100)
matrices = torch.stack([torch.corrcoef(one) for one in series])
training, C = Batch(matrices, labels), matrices[1]

# %% [markdown]
# ## `braingnn`: keep the regions that score highest
#
# BrainGNN {cite:p}`li2021` joins the tenth of the pairs with the highest positive partial
# correlation. Each of its two stages does three things.
#
# **Convolve.** Region $j$ has its own weight matrix, a mixture of eight shared ones. The mixing
# weights $\theta_{jk}$ say how far it belongs to each of eight learned communities. The weights
# $a_{ij}$ are a softmax over the edges of $i$, including a loop of weight 1:
#
# $$
# W_j = B_0 + \sum_k \operatorname{ReLU}(\theta_{jk})\, B_k, \qquad
# h_i = \sum_j a_{ij}\, x_j W_j + b .
# $$
#
# **Score and pool.** Each node gets the score $s_i = \sigma(h_i^\top w / \lVert w \rVert)$. The top
# half are kept and multiplied by their scores, which is how $w$ gets a gradient.
#
# **Rewire.** Removing nodes breaks paths, so the kept nodes' adjacency becomes $(A + I)^2$.


# %%
def stage(layer, nodes, regions, A):
    looped = A + torch.eye(len(A))
    W = layer.bases(layer.membership.weight.T[regions].relu()).view(*nodes.shape, -1)
    a = looped.masked_fill(looped == 0, -torch.inf).softmax(1)
    H = a @ torch.einsum("ji,jio->jo", nodes, W) + layer.bias
    s = (H @ normalize(layer.direction, dim=0)).sigmoid()
    kept = s.topk((len(s) + 1) // 2).indices
    rewired = looped[kept][:, kept].matrix_power(2).fill_diagonal_(0)
    return (H * s[:, None])[kept], regions[kept], rewired, s


# %% [markdown]
# The maximum and the mean of each stage's kept nodes go to a perceptron.


# %%
def run_stages(C):
    nodes, regions = C, torch.arange(n_regions)
    A = braingnn.derive(C[None], None)["adjacency"][0]
    summaries, scores = [], []
    for layer in braingnn.stages:
        nodes, regions, A, s = stage(layer, nodes, regions, A)
        summaries += [nodes.amax(0), nodes.mean(0)]
        scores.append(s)
    return braingnn.head(braingnn.perceptron(torch.cat(summaries)[None])), scores


braingnn = BrainGNN(n_regions, 2).eval()
assert_close(run_stages(C)[0], braingnn(C[None]).logits)

# %% [markdown]
# Two side losses, each of weight 0.1, make the scores readable. The *top-k* loss is a cross-entropy
# that pushes the kept scores to 1 and the others to 0. The *consistency* loss asks that subjects of
# one class score the regions alike. With the first-stage scores of a class's $n$ subjects as the
# rows of $S$, and $L = nI - \mathbf 1 \mathbf 1^\top$,
#
# $$
# \mathcal L_{\text{consistency}} = \sum_{\text{classes}} \frac{\operatorname{tr}(S^\top L S)}{n^2}.
# $$

# %%
scores = [torch.stack(s) for s in zip(*(run_stages(C)[1] for C in matrices[:8]), strict=True)]
halves = [s.sort(descending=True).values.chunk(2, dim=1) for s in scores]
topk = sum(-high.log().mean() - (1 - low).log().mean() for high, low in halves)
L = 4 * torch.eye(4) - 1
consistency = sum((S.T @ L @ S).trace() / 4**2 for S in (scores[0][::2], scores[0][1::2]))

losses = braingnn.train()(training.take(slice(8))).losses
assert_close(losses, {"topk": 0.1 * topk, "consistency": 0.1 * consistency})

# %% [markdown]
# ## The contrast graph
#
# The simplest map of where classes differ is the standard deviation, across classes, of their mean
# matrices. For two classes it is their absolute difference divided by $\sqrt 2$. The contrast
# models make this map learnable, by passing each class's stack of matrices through attention before
# averaging. Attention replaces each row of $Z$ by a weighted mean of the rows of a context $Y$:
#
# $$
# \operatorname{Att}(Z, Y) = \operatorname{softmax}\!\left(\frac{(Z W_q)(Y W_k)^\top}{\sqrt N}\right) Y W_v W_o .
# $$
#
# A stack has shape (subjects, regions, $N$), so it can attend to itself in two ways: across the
# regions of one subject, or across the subjects for one region. ContrastPool {cite:p}`xu2024a` does
# one after the other, each with a residual and a layer norm.


# %%
def attend(layer, Z, Y):
    weights = (layer.query(Z) @ layer.key(Y).mT / n_regions**0.5).softmax(-1)
    return layer.output(weights @ layer.value(Y))


def contrast(dual, stacks):
    means = []
    for T in stacks:
        T = dual.region_norm(T + attend(dual.regions, T, T)).transpose(0, 1)
        means.append(dual.subject_norm(T + attend(dual.subjects, T, T)).mean(1))
    return torch.stack(means).std(0)


pool = ContrastPool(n_regions, 2, groups=0).eval()
pool.prepare(training)
stacks = [matrices[labels == label] for label in (0, 1)]
full = contrast(pool.edge_attention, stacks)
assert_close(full, pool.contrast()[0])

# %% [markdown]
# The stacks hold *training* subjects only, and are saved with the model. A subject to be classified
# never enters them.
#
# As published, this runs over the whole training set at every step, and attention across subjects
# grows with the square of their number. A random sample would be cheaper, but noisy. By default the
# library averages each class into eight groups, and attends over the group means. `groups=0`, which
# we just used, keeps every subject. We compare both shortcuts with the full computation, under the
# same untrained weights.

# %%
pool.stacks.groups = 8
pool.prepare(training)
panels = {
    "All subjects": full,
    "8 group means": pool.contrast()[0],
    "8 sampled subjects": contrast(pool.edge_attention, [T[:8] for T in stacks]),
}
figure, axes = plt.subplots(1, 3, figsize=(8, 3), sharey=True)
for ax, key, (title, graph) in zip(axes, ["all", "means", "sample"], panels.items(), strict=True):
    image = ax.imshow(graph, cmap=SEQUENTIAL, vmin=0, vmax=max(g.max() for g in panels.values()))
    ax.set(title=title, xlabel="Region", xticks=range(0, 16, 4), yticks=range(0, 16, 4))
    glue(
        f"contrast_{key}", float(np.corrcoef(graph.flatten(), full.flatten())[0, 1]), display=False
    )
axes[0].set_ylabel("Region")
figure.colorbar(image, ax=axes, label="Contrast", shrink=0.75)
figure.suptitle(f"The contrast graph of a simulated cohort (n = {n_subjects})")
plt.show()

# %% [markdown]
# The planted edges stand out before any training, because the residuals carry the class means
# through. The map from group means has a correlation of {glue:text}`contrast_means:.4f` with the full
# one. The map from as many sampled subjects has {glue:text}`contrast_sample:.2f`, with a background
# of noise. What the groups give up is the chance for trained attention to single out individuals.
#
# ## `contrastpool`: clusters chosen by the contrast
#
# ContrastPool computes two such maps with separate weights, a graph $A_c$ and features $H_c$. One
# graph convolution on them assigns the regions softly to $m = N/2$ clusters, the same for every
# subject. Each subject's node features $F$ and connectivity are then pooled:
#
# $$
# S = \operatorname{softmax}(A_c H_c W + b), \qquad
# H = S^\top F / \sqrt m, \qquad A' = S^\top C S .
# $$
#
# $F$ comes from three GraphSAGE layers, in which each region is joined with the elementwise maximum
# over its neighbours. The published graph is complete, so that maximum is over all regions.


# %%
def sage(layer, H):
    pooled = layer.activation(layer.message(H)).amax(0).expand_as(H)
    return layer.norm(layer.activation(normalize(layer.update(torch.cat([H, pooled], 1)))))


F = pool.embed(C)
F = sage(pool.before[2], sage(pool.before[1], F + sage(pool.before[0], F)))
A_c, H_c = (contrast(dual, pool.stacks()) for dual in (pool.edge_attention, pool.feature_attention))
S = pool.assign(A_c @ H_c).softmax(1)
H, pooled = S.T @ F / S.shape[1] ** 0.5, S.T @ C @ S
for layer, norm in zip(pool.after, pool.norms, strict=True):
    H = norm((H + normalize(layer(pooled @ H)).relu())[None])[0]
assert_close(pool.head(H.sum(0)), pool(C[None]).logits[0])

# %% [markdown]
# Two more layers ran on the pooled graph, and the clusters were summed. In training, small penalties
# on the entropy of the rows of $S$ and of $\operatorname{softmax}(A_c)$ keep both sharp.
#
# ## `contrasformer`: attend to the contrast
#
# Contrasformer {cite:p}`xu2024b` runs the two attentions side by side and adds them, then scales
# each row of the contrast graph $G$ to unit length. It uses $G$ as the *context* of a transformer
# layer: each region of the subject asks which rows of $G$ it resembles. A learned matrix $E$ first
# tells each region which one it is.
#
# $$
# H \leftarrow H + \operatorname{Lin}(H + E), \quad
# H \leftarrow \operatorname{LN}\big(H + \operatorname{Att}(H, G)\big), \quad
# H \leftarrow \operatorname{LN}\big(H + \operatorname{MLP}(H)\big).
# $$

# %%
former = Contrasformer(n_regions, 2).eval()
former.prepare(training)
H = former.embed(C)
for layer in former.layers:
    G = layer.contrast(former.stacks())
    H = H + layer.identify(H + layer.identity)
    H = layer.attention_norm(H + attend(layer.attention, H, G))
    H = layer.feed_norm(H + layer.feed(H))
assert_close(former.head(H.mean(0)), former(C[None]).logits[0])

# %% [markdown]
# Besides an entropy on $G$, it has two side losses. The *cluster* loss is the spread of the
# embeddings within classes, less the gap between the class means. The *contrastive* loss wants a
# region to resemble itself in other subjects more than it resembles other regions. Let $K_{uv}$ be
# the mean cosine between region $u$ of one subject and region $v$ of any subject in the batch. Then
#
# $$
# \mathcal L_{\text{contrastive}} = -\log
#   \frac{\sum_u \exp(K_{uu} / \tau)}{\sum_u \exp\big(\frac1N \sum_{v \ne u} K_{uv} / \tau\big)},
# \qquad \tau = 0.02 .
# $$

# %%
nodes = former.embed(matrices[:8])
K = cosine_similarity(nodes[:, :, None, None], nodes, dim=-1).mean((0, 2))
same, other = K.diagonal(), (K.sum(1) - K.diagonal()) / n_regions
expected = -((same / 0.02).exp().sum() / (other / 0.02).exp().sum()).log()
assert_close(contrastive_loss(nodes, 0.02), expected)

controls, patients = nodes.mean(1)[::2], nodes.mean(1)[1::2]
within = (controls.std(0) + patients.std(0)).mean() / 2
gap = (controls.mean(0) - patients.mean(0)).abs().mean()
assert_close(cluster_loss(nodes.mean(1), labels[:8], 2), within - gap)

# %% [markdown]
# In the authors' release these two losses give no gradient. Here they do, and the options
# `cluster_weight=0,contrastive_weight=0` switch them off.
#
# ## Summary
#
# | | Knows a region by | Focuses by | Side losses |
# |---|---|---|---|
# | `braingnn` | Its own weight matrix | Dropping low scorers, per subject | Top-k, consistency |
# | `contrastpool` | Its row of $S$ | Clusters from the contrast graph | Two entropies |
# | `contrasformer` | Its row of $E$ | Attention to the contrast graph | Entropy, cluster, contrastive |
#
# The contrast graph is made from labels. Built from the whole cohort before splitting, it would leak
# the test subjects' diagnoses into the model.
#
# ## Exercises
#
# **1.** Show that $\operatorname{tr}(S^\top L S) / n^2$ is the sum, over regions, of the variance of
# that region's score.
#
# ```{dropdown} Solution
# For one column $s$ of $S$, $s^\top L s = n \sum_i s_i^2 - (\sum_i s_i)^2$. Divided by $n^2$ this is
# the mean square less the squared mean. The trace adds the columns.
# ```
#
# **2.** The matrix $K$ seems to need a cosine for every pair of nodes in the batch. Compute it from
# $N$ vectors.
#
# ```{dropdown} Solution
# Scale each node's vector to unit length, and let $m_u$ be the mean over subjects for region $u$. A
# dot product is linear in each argument, so $K_{uv} = m_u^\top m_v$. The library does this.
# ```
#
# **3.** Shuffle the labels before `prepare`. Is the contrast graph zero? How does it change with four
# times as many subjects?
#
# ```{dropdown} Solution
# It is not zero, because two sample means never agree exactly, and a standard deviation turns every
# difference into a positive number. Its entries shrink like $1 / \sqrt n$, so they roughly halve.
# Contrasformer scales the rows of its graph to unit length, so there the noise never shrinks.
# ```
