# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Transformers
#
# If every region may listen to every other, what is left for the graph to say?
#
# [Message passing](message_passing.ipynb) lets a region hear only its neighbours. A transformer lets it
# hear all regions, and learns how much each should count. The four here differ in what they tell the
# attention about the graph: nothing beyond $C$ (`bnt`), how random walks behave on it (`alter`, `gps`),
# or where its hubs and modules are (`biobgt`). We follow one simulated subject, whose mean
# connectivity is the median of a small cohort.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch
from myst_nb import glue
from torch.nn import functional as F

from edgequad_lib import connectivity, load_cohort
from edgequad_lib.analysis.style import DIVERGING, use_style
from edgequad_lib.models import biobgt_inputs
from edgequad_lib.models.base import Batch
from edgequad_lib.models.registry import factory

use_style()
torch.manual_seed(0)
cohort = load_cohort("simulated", atlas="harvard48", data_options="n_subjects=40,n_sites=4")
matrices = torch.tensor(connectivity(cohort), dtype=torch.float64)
typical = int(matrices.mean(dim=(1, 2)).median(dim=0).indices)
C, series, N = matrices[typical], cohort.series[typical], 48
identity = torch.eye(N, dtype=torch.float64)
bnt, alter, gps, biobgt = (
    factory(name)(N, 2).double().eval() for name in ("bnt", "alter", "gps", "biobgt")
)

# %% [markdown]
# ## Attention
#
# Each region has a *query*, which says what it looks for, a *key*, which says what it offers, and a
# *value*, which is what it sends. With those as the rows of $Q$, $K$ and $V$ (in this section $K$ holds
# the keys), each of $d_h$ columns,
#
# $$\operatorname{Attention}(Q, K, V) = \operatorname{softmax}\!\big(Q K^\top / \sqrt{d_h}\big)\, V .$$
#
# The softmax runs along each row, so every region receives a weighted mean of the values. Dividing by
# $\sqrt{d_h}$ keeps the scores from growing with the width. Several *heads* each take a slice of the
# columns. In self-attention $Q$, $K$ and $V$ are linear maps of the same features $H$, and a last linear
# map merges the heads.


# %%
def attention(Q, K, V, heads):
    slices = zip(Q.chunk(heads, 1), K.chunk(heads, 1), V.chunk(heads, 1), strict=True)
    means = [(q @ k.T / q.shape[1] ** 0.5).softmax(dim=1) @ v for q, k, v in slices]
    return torch.cat(means, dim=1)


def self_attention(layer, H):
    return layer.merge(attention(*layer.project(H).chunk(3, dim=1), layer.heads))


def feed_forward(layer, H):
    return layer.narrow(layer.widen(H).relu())


# %% [markdown]
# ## BNT: profiles as tokens
#
# A transformer for text must be told where each word stands. {cite:t}`kan2022` observe that a row of $C$
# already says where a region stands, since it lists the region's connection to every other in a fixed
# order. Their Brain Network Transformer starts from $H = C$ and adds no encoding. Each of its two layers is
#
# $$H \leftarrow \operatorname{LN}\big(H + \operatorname{SelfAttention}(H)\big), \qquad
# H \leftarrow \operatorname{LN}\big(H + \operatorname{FFN}(H)\big),$$
#
# where LN standardises each row, and FFN is a perceptron with 1,024 hidden units, applied to each row. The
# [cluster readout](convolution_and_quadratic.ipynb), with 100 clusters, gives the logits. Dropout acts
# only in training, so we leave it out throughout this chapter.


# %%
def transformer(network, H):
    for layer in network.layers:
        H = layer.attention_norm(H + self_attention(layer.attention, H))
        H = layer.output_norm(H + feed_forward(layer.feed_forward, H))
    return network.head(network.readout(H[None]))


torch.testing.assert_close(transformer(bnt, C), bnt(C[None]).logits, rtol=0, atol=1e-12)

# %% [markdown]
# The tokens are $N$ wide, and the heads must divide them evenly. `bnt` takes the largest divisor of $N$ up
# to four, so on an atlas with a prime number of regions it has one head.
#
# ## ALTER: where a random walk returns
#
# One connection says little about the paths that run through a region. {cite:t}`yu2024` describe those by
# a random walk that prefers strong connections. Let $W$ be $C$ with its negative entries set to 0, and let
# $P = D^{-1} W$, so that each row sums to 1. Then $(P^t)_{ii}$ is the probability that a walk from region
# $i$ is there again after $t$ moves. `alter` appends 32 of them to each row of $C$,
#
# $$x_i = \big[\, C_{i1}, \dots, C_{iN},\; 1,\; P_{ii},\; (P^2)_{ii}, \dots, (P^{31})_{ii} \,\big],$$
#
# and is otherwise `bnt`.


# %%
def returns(W, steps):
    P = W / W.sum(dim=1, keepdim=True).clamp(min=1e-12)  # an empty row stays empty
    return torch.stack([P.matrix_power(t).diagonal() for t in range(steps)], dim=1)


W = C.clamp(min=0)
ours = transformer(alter, torch.cat([C, returns(W, 32)], dim=1))
torch.testing.assert_close(ours, alter(C[None]).logits, rtol=0, atol=1e-12)

# %% [markdown]
# How much do the long walks add? On a connected graph with loops, a walk forgets its start: $(P^t)_{ii}$
# tends to $D_{ii} / \sum_j D_{jj}$, the region's share of the total degree. We plot the distance from that
# limit, for ALTER's graph and for a sparser one.

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True)
gaps = {}
for ax, threshold in zip(axes, (0, 0.3), strict=True):
    kept = C * (threshold < C)
    gaps[threshold] = (returns(kept, 32) / (kept.sum(dim=1) / kept.sum())[:, None] - 1).abs()
    ax.semilogy(gaps[threshold].T.clamp(min=1e-12), color="C0", alpha=0.3, linewidth=0.8)
    ax.axhline(0.01, color="grey", linestyle=":")
    ax.set(xlabel="Moves $t$", title=f"Connections above {threshold}")
axes[0].set_ylabel("Relative distance from the limit")
fig.suptitle(f"Simulated data: one subject, a line for each of {N} regions")
plt.show()
settled = gaps[0].amax(dim=0) < 0.01
assert settled.any()
glue("transformers_settled", int(settled.int().argmax()), display=False)

# %% [markdown]
# With the default threshold of 0, every region is within 1% of its limit (the dotted line) after
# {glue:text}`transformers_settled` moves. The later columns only repeat the degree. On the sparser graph
# walks stay local for longer, and more columns are informative; the option `threshold` chooses.
#
# ## GPS: neighbours and attention side by side
#
# {cite:t}`rampasek2022` give a general recipe: encode each node's position, then let a message-passing layer
# and an attention layer work in parallel. With BN for batch normalisation, a layer is
#
# $$\begin{aligned} U &= \operatorname{BN}\big(H + \operatorname{GCN}(H)\big)
# + \operatorname{BN}\big(H + \operatorname{SelfAttention}(H)\big), \\
# H &\leftarrow \operatorname{BN}\big(U + \operatorname{FFN}(U)\big). \end{aligned}$$
#
# `gps` has three, on the graph of connections above 0.3. Half of its 64 features start as a linear map of a
# region's profile, and half as one of its first eight return probabilities. It ends, as `gcn` does, in a
# mean over regions.

# %%
A = C.gt(0.3) * (1 - identity)
degree = (A + identity).sum(dim=1)
S = (A + identity) / torch.outer(degree, degree).sqrt()


def bn(norm, H):
    return norm(H[None])[0]


H = torch.cat([gps.embed(C), bn(gps.embed_walk, returns(A * C, 8))], dim=1)
for layer in gps.layers:
    U = bn(layer.convolution_norm, H + layer.convolution.linear(S @ H))
    U = U + bn(layer.attention_norm, H + self_attention(layer.attention, H))
    H = bn(layer.output_norm, U + feed_forward(layer.feed_forward, U))
ours = gps.head(gps.combine(H.mean(dim=0)))
torch.testing.assert_close(ours, gps(C[None]).logits[0], rtol=0, atol=1e-12)

# %% [markdown]
# ## BioBGT: hubs and modules
#
# Brain networks have hubs, and modules of regions that work together. {cite:t}`peng2025` measure both for
# each subject before any training on labels, and hand them to a transformer whose tokens are the *time
# series*. So `biobgt` cannot run on a cohort of matrices alone. Its first layer has a weight per volume, so
# the library standardises the first 100 volumes and pads shorter scans with zeros.

# %%
derived = biobgt.derive(C[None], [series])
{name: tuple(values.shape) for name, values in derived.items()}

# %% [markdown]
# **Importance.** Let $A$ now hold the weights of the connections above 0.3. The eigenvalues $\lambda_j$ of
# its Laplacian $D - A$ say how fast each pattern $v_j$ fades when a signal diffuses on the graph. The
# *spectral entropy* at time $\beta$ is the entropy of $\operatorname{softmax}(-\beta \lambda)$: high while
# many patterns survive.
#
# To probe region $i$, replace it and its $k$ neighbours by a clique of even weight
# $2(k + w)/(k(k+1))$, where $w$ is the total weight among the neighbours. If that changes the Laplacian by
# $\Delta$, each eigenvalue moves, to first order, by $v_j^\top \Delta\, v_j$. The importance $e_i$ is the
# most negative change in entropy, over times from 0 to ten times the slowest decay's.

# %%
A = A * C
eigenvalues, V = torch.linalg.eigh(A.sum(dim=1).diag() - A)
times = torch.linspace(0, 1, 199, dtype=torch.float64) * 10 / eigenvalues[eigenvalues > 1e-9][0]


def entropy(values):
    return torch.special.entr((-times[:, None] * values).softmax(dim=1)).sum(dim=1) / np.log(2)


def importance(i):
    near = (A[i] > 0).double()
    k, w, members = near.sum(), near @ A @ near / 2, near + identity[i]
    change = (2 * (k + w) / (k * (k + 1)) - A) * torch.outer(members, members) * (1 - identity)
    shift = (V.T @ (change.sum(dim=1).diag() - change) @ V).diagonal()
    return (entropy(eigenvalues + shift) - entropy(eigenvalues)).min()


e = torch.stack([importance(i) if A[i].any() else C.new_zeros(()) for i in range(N)])
torch.testing.assert_close(e, derived["importance"][0, :, 0], rtol=0, atol=1e-6)

# %% [markdown]
# **Modules.** The Louvain algorithm divides the graph into modules. A second view of the graph is drawn,
# which mostly keeps the edges within modules and drops more of those between them. A two-layer GCN then
# embeds the time series on both views, as $m_i$ and $m'_i$. It is trained, on this subject alone, so that a
# region resembles itself in the other view more than it resembles the regions of other modules:
#
# $$\ell_i = -\log \frac{e^{\cos(m_i, m'_i)/\tau}}
# {e^{\cos(m_i, m'_i)/\tau} + \sum_{j \notin \text{module}(i)} e^{\cos(m_i, m_j)/\tau}}, \qquad \tau = 0.1 .$$
#
# The loss is averaged within each module and summed over modules. We check it on random embeddings.

# %%
modules = torch.tensor(biobgt_inputs.find_modules(A.numpy()))
views = torch.randn(2, N, 16, dtype=torch.float64)
m, m_prime = F.normalize(views, dim=2)
own = ((m * m_prime).sum(dim=1) / 0.1).exp()
others = ((m @ m.T / 0.1).exp() * (modules[:, None] != modules)).sum(dim=1)
losses = -(own / (own + others)).log()
ours = sum(losses[modules == module].mean() for module in modules.unique())
torch.testing.assert_close(ours, biobgt_inputs.contrastive_loss(views, modules))

# %% [markdown]
# The figure shows both quantities for our subject, with the regions sorted by module.

# %% tags=["hide-input"]
order = modules.argsort(stable=True)
untrained = factory("biobgt")(N, 2, module_steps=0).derive(C[None], [series])
fig, axes = plt.subplots(1, 3, figsize=(7.8, 2.8))
axes[0].plot(A.sum(dim=1), e, ".")
axes[0].set(xlabel="Weighted degree", ylabel="Importance $e_i$ (bits)", title="Importance")
for ax, values, title in zip(axes[1:], (untrained, derived), ("before", "after"), strict=True):
    unit = F.normalize(values["modules"][0, order], dim=1)
    image = ax.imshow(unit @ unit.T, cmap=DIVERGING, vmin=-1, vmax=1)
    ax.set(xlabel="Region", ylabel="Region", title=f"$M$ {title} training")
fig.colorbar(image, ax=axes[1:], shrink=0.8, label="Cosine")
fig.suptitle("Simulated data: one subject")
plt.show()
glue("transformers_modules", len(modules.unique()), display=False)
glue("transformers_hubs", float(np.corrcoef(A.sum(dim=1), e)[0, 1]), display=False)

# %% [markdown]
# Importance is never positive, and its correlation with the degree is
# {glue:text}`transformers_hubs:.2f` here: hubs tend to have the most negative values.
# Before training, two rounds of averaging on a dense graph
# leave the rows $m_i$ of the embedding $M$ much alike. Training pushes the
# {glue:text}`transformers_modules` modules apart, and they appear as blocks.
#
# **The network.** Tokens start as a linear map of the series plus one of $e_i$. In each of three layers the
# values come from the tokens, but the queries and keys come from the fixed $M$, so who listens to whom
# depends on the modules. Each region gives logits, and those are averaged.

# %%
H = biobgt.embed(derived["series"][0]) + biobgt.embed_importance(derived["importance"][0])
M = derived["modules"][0]
for layer in biobgt.layers:
    heard = attention(layer.queries(M), layer.keys(M), layer.values(H), layer.heads)
    H = bn(layer.attention_norm, H + layer.merge(heard))
    H = bn(layer.output_norm, H + feed_forward(layer.feed_forward, H))
ours = biobgt.head(biobgt.combine(H)).mean(dim=0)
torch.testing.assert_close(ours, biobgt(Batch(C[None], derived=derived)).logits[0])

# %% [markdown]
# Nothing in this network names a region: no weight belongs to a row or a column of $C$. Shuffling the
# regions of its three inputs leaves the logits as they were.

# %%
shuffle = torch.randperm(N)
shuffled = {name: values[:, shuffle] for name, values in derived.items()}
torch.testing.assert_close(ours, biobgt(Batch(C[None], derived=shuffled)).logits[0])

# %% [markdown]
# `biobgt` can therefore notice that a brain is less modular, or has other kinds of hub. It has no direct way
# to notice that one *particular* connection is stronger. And at rest, volume 17 of one subject has nothing
# to do with volume 17 of another, so the weights on single volumes offer much room to overfit.
#
# ## Summary
#
# | Model | Tokens | Told about the graph | Ends in |
# |---|---|---|---|
# | `bnt` | rows of $C$ | nothing more | the cluster readout |
# | `alter` | rows of $C$ | 32 return probabilities | the cluster readout |
# | `gps` | rows of $C$, projected | 8 return probabilities, and a GCN in each layer | a mean |
# | `biobgt` | time series | importance, and modules as queries and keys | a mean |
#
# - Attention is a weighted mean over all regions, with weights that depend on both ends.
# - On a dense graph, long random walks say little more than the degree.
# - `bnt` and `alter` have weights for particular edges, `gps` for particular columns, `biobgt` for neither.
#
# ## Exercises
#
# 1. The library finds 32 return probabilities with 9 matrix products instead of 30. How?
#
#    ```{dropdown} Solution
#    Only diagonals are needed, and $(P^{a+b})_{ii} = \sum_j (P^a)_{ij} (P^b)_{ji}$ costs $N^2$ operations
#    for all $i$, not $N^3$. Five products give $P^2, \dots, P^6$, and four more give $P^{12}$, $P^{18}$,
#    $P^{24}$ and $P^{30}$. Every exponent up to 31 is one of these or a sum of two.
#    ```
#
# 2. For symmetric $W$, show that $(P^t)_{ii} = \sum_j \mu_j^t\, u_{ij}^2$, where $\mu_j$ and $u_j$ are the
#    eigenvalues and unit eigenvectors of $D^{-1/2} W D^{-1/2}$. What sets the slopes in the first figure?
#
#    ```{dropdown} Solution
#    $P^t = D^{-1/2} (D^{-1/2} W D^{-1/2})^t D^{1/2}$, and on the diagonal the outer factors cancel. The
#    eigenvalue 1 gives the limit. The next largest $\lvert \mu_j \rvert$ sets how fast the rest decays, as
#    $\rho$ did for the smoothing of a GCN.
#    ```
#
# 3. `bnt` is trained with mixup, on blends $\lambda C_1 + (1 - \lambda) C_2$ of two subjects. `alter` is too.
#    Can its walks be computed once per subject, as BioBGT's inputs are?
#
#    ```{dropdown} Solution
#    No. The return probabilities of a blend are not the blend of the return probabilities, because
#    thresholding, normalising and taking powers are not linear. `alter` computes them in every step.
#    `biobgt` is trained without mixup, so its far costlier inputs are computed once.
#    ```
