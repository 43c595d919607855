# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Message passing
#
# Can a network follow a path through the brain, wherever that path runs?
#
# Our {term}`MLP` failed on the task `chain`, because it does not know that edges meet at regions. A **{term}`graph neural network`** has that knowledge built in. Each region holds a vector. In
# each layer it collects the vectors of its neighbours in a {term}`graph`, and updates its own, with the same weights for every region. This is called **{term}`message passing`**. We build
# the three best-known kinds, which the library offers as `gcn`, `gat` and `gin`, and then look at what they lose.

# %%
import json
import math

import matplotlib.pyplot as plt
import seaborn as sns
import torch
from myst_nb import glue
from scipy.cluster.hierarchy import leaves_list, linkage
from torch import nn
from torch.nn.functional import leaky_relu, normalize
from torch.testing import assert_close

from edgequad_book.diagrams import draw_graph, draw_matrices, draw_scores, flow
from edgequad_book.fitting import compare
from edgequad_book.planted import chain, faint, make_task
from edgequad_lib import connectivity, load_cohort
from edgequad_lib.analysis.style import use_style
from edgequad_lib.models.gat import GAT
from edgequad_lib.models.gcn import GCN
from edgequad_lib.models.gin import GIN

use_style()
_ = torch.manual_seed(0)

# %% [markdown]
# ## From a connectome to a graph
#
# We join two regions if their correlation is above 0.3. We call a joined pair a *link*, since we already use "edge" for every pair. The **{term}`adjacency matrix`** $A$ has a 1 for each link,
# and a 0 elsewhere. The sum of row $i$ counts the neighbours of region $i$, and is its **{term}`degree`**.


# %%
def adjacency(matrices, threshold=0.3):
    return (matrices > threshold) * (1 - torch.eye(matrices.shape[-1], dtype=matrices.dtype))


task = make_task(chain, n_train=400)
control, patient = adjacency(task.train.matrices[:2])

# %% [markdown]
# The product $Ax$ gives each region the sum of its neighbours' values of $x$. That is one round of messages. Usually a region also keeps its own value, so we link it to itself: $\tilde A = A + I$.
# Let us put a 1 on region 0, and see how far the news travels in three rounds.

# %%
heard = {}
for name, A in ("Control", control), ("Patient", patient):
    x = torch.eye(16)[0]
    for _ in range(3):
        x = (A + torch.eye(16)) @ x
    heard[name] = x.nonzero().flatten().tolist()
print(heard)
assert 15 in heard["Patient"] and 15 not in heard["Control"]

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.2))
for ax, name, A in zip(axes, heard, (control, patient), strict=True):
    draw_graph(ax, A, name, marked=heard[name])
plt.show()

# %% [markdown]
# ```{caption} messages-chain
# :alt: Two graphs of 16 numbered nodes on a circle, with few links. In each, a highlighted path starts at node 0. Only in the patient does it reach node 15.
# Simulated data: two subjects of the task `chain`. The orange regions have heard from region 0 after three rounds.
# ```
#
# Region 15 hears from region 0 only in the patient, and we did not have to know the route. In general, after $L$ rounds a region has heard from everything within $L$ links.
#
# ## GCN: a fixed average
#
# A graph network passes whole vectors in this way. It starts from the {term}`connection profiles <connection profile>`, so the connectome enters twice: as the graph, and as the {term}`node features <node feature>`.
#
# With plain sums, regions with many neighbours would swamp the rest. {cite:t}`kipf2017` therefore divide each message by the square roots of the degrees of its sender and its receiver. Let $\tilde D$ be the
# diagonal matrix of the row sums of $\tilde A$. A layer of their graph convolutional network, the **{term}`GCN`**, is
#
# $$\begin{gathered} H \leftarrow \phi(\hat A H W + b) , \\ \hat A = \tilde D^{-1/2} \tilde A\, \tilde D^{-1/2} . \end{gathered}$$ (messages-gcn)
#
# The matrix $\hat A$ mixes the regions, and is fixed by the graph. The matrix $W$ mixes the features, and is learned. If all degrees are equal, $\hat A H$ is simply the mean over each region and its neighbours.

# %% tags=["hide-input"]
boxes = {
    "C": (0, 0.5, "Connectome\n$N \\times N$", "data"),
    "graph": (1.3, 1, "Threshold:\ngraph $A$", "fixed"),
    "embed": (1.3, 0, "Linear: $H$\n$N \\times d$", "learned"),
    "mix": (2.6, 0.5, "Collect from\nneighbours", "fixed"),
    "update": (3.8, 0.5, "Linear,\nactivation", "learned"),
    "mean": (4.9, 0.5, "Mean over\nregions", "fixed"),
    "head": (5.9, 0.5, "Head:\nlogits", "learned"),
}
ax = flow(boxes, "C-graph-mix-update-mean-head C-embed-mix", height=1.9)
ax.text(3.2, -0.15, "repeated $L$ times", ha="center", style="italic")
plt.show()

# %% [markdown]
# ```{caption} messages-diagram
# :alt: A flow chart. The connectome gives both a graph and node features. Collecting from neighbours and a linear update are repeated, and then a mean and a head give the logits.
# A message-passing network. The three kinds in this chapter differ in how they collect.
# ```
#
# The code follows the diagram. We add a {term}`layer normalisation` to each layer, to keep the features at a steady size.


# %%
def normalised(A):
    looped = A + torch.eye(A.shape[-1])
    root = looped.sum(dim=-1, keepdim=True).sqrt()
    return looped / root / root.mT  # mT transposes the last two axes


class OurGCN(nn.Module):
    def __init__(self, depth=3, width=32):
        super().__init__()
        self.embed, self.head = nn.Linear(16, width), nn.Linear(width, 2)
        self.updates = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU())
            for _ in range(depth)
        )

    def forward(self, matrices):
        A_hat, H = normalised(adjacency(matrices)), self.embed(matrices)
        for update in self.updates:
            H = update(A_hat @ H)
        return self.head(H.mean(dim=1))


five = task.train.matrices[:5]
print("graphs:", normalised(adjacency(five)).shape)
print("node features:", OurGCN().embed(five).shape)
print("logits:", OurGCN()(five).shape)

# %% [markdown]
# The library's `gcn` has three such layers of 64 features. It uses {term}`batch normalisation` and {term}`dropout`, and a small MLP after the mean. To check it against {eq}`messages-gcn`, we take a more
# brain-like subject, with 48 regions, from the simulator of Part 1.

# %% tags=["hide-input"]
cohort = load_cohort("simulated", atlas="harvard48", data_options="n_subjects=40,n_sites=4")
matrices = torch.tensor(connectivity(cohort), dtype=torch.float64)
density = adjacency(matrices).sum(dim=(1, 2)) / (48 * 47)
C = matrices[density.median(dim=0).indices]
A = adjacency(C)


def classify(network, collect):
    H = network.embed(C)
    for layer, update in zip(network.layers, network.updates, strict=True):
        H = update(collect(layer, H)[None])[0]  # normalisation, ReLU, dropout
    return network.head(network.combine(H.mean(dim=0)))


gcn = GCN(n_regions=48, n_classes=2).double().eval()
ours = classify(gcn, lambda layer, H: normalised(A) @ H @ layer.linear.weight.T + layer.linear.bias)
assert_close(ours, gcn(C[None]).logits[0], rtol=0, atol=1e-12)
print("The library's gcn gives the same logits as the formula.")

# %% [markdown]
# ## GAT: a learned average
#
# A GCN treats all neighbours alike, but one may matter more than the others. The graph attention network, or **{term}`GAT`** {cite:p}`velickovic2017`, lets the features decide. It first
# maps each region's vector to a message, $m_j = W^\top h_j$. Two learned vectors, $w_{\text{to}}$ and $w_{\text{from}}$, then give each link a score, and a {term}`softmax` over the neighbours of region $i$ (itself included) turns
# the scores into weights $a_{ij}$ that sum to 1:
#
# $$\begin{gathered} a_{ij} = \operatorname*{softmax}_{j\,:\,\tilde A_{ij} = 1}\; \phi\big(w_{\text{to}}^\top m_i + w_{\text{from}}^\top m_j\big) , \\
# h_i \leftarrow \sum_j a_{ij}\, m_j + b . \end{gathered}$$
#
# Here $\phi$ is a {term}`leaky ReLU`. In code, we remove a pair from the softmax by giving it a score of $-\infty$.


# %%
def gat_average(A, messages, w_to, w_from):
    scores = leaky_relu((messages @ w_to)[:, None] + (messages @ w_from)[None, :], 0.2)
    weights = scores.masked_fill(A + torch.eye(len(A)) == 0, -torch.inf).softmax(dim=1)
    return weights @ messages


# %% [markdown]
# The library's `gat` is `gcn` with this layer. It computes four such averages side by side, each with its own weights and a quarter of the features. Learned averages are the subject of
# [the next chapter](attention.ipynb).


# %% tags=["hide-input"]
def four_averages(layer, H):
    parts = zip(layer.linear(H).chunk(4, dim=1), layer.receiver, layer.sender, strict=True)
    return torch.cat([gat_average(A, *part) for part in parts], dim=1) + layer.bias


gat = GAT(n_regions=48, n_classes=2).double().eval()
assert_close(classify(gat, four_averages), gat(C[None]).logits[0], rtol=0, atol=1e-12)
print("The library's gat gives the same logits as the formula.")

# %% [markdown]
# ## GIN: a sum
#
# An average cannot count. If all of a node's neighbours look alike, it gives the same answer for two of them as for twenty. Compare a ring of six nodes with a *clique* of six, in which every pair is linked.
# Every node holds the number 1.

# %%
ring = torch.eye(6).roll(1, 0) + torch.eye(6).roll(-1, 0)
for name, graph in ("ring", ring), ("clique", 1 - torch.eye(6)):
    average, total = normalised(graph) @ torch.ones(6), (graph + torch.eye(6)) @ torch.ones(6)
    print(f"{name:>6}: average {average[0]:.0f}, sum {total[0]:.0f}")

# %% [markdown]
# Only the sum tells the graphs apart. The graph isomorphism network, or **{term}`GIN`** {cite:p}`xu2018`, therefore sums, and then applies an MLP to each row:
#
# $$H \leftarrow \operatorname{MLP}(\tilde A H) .$$
#
# Two graphs are *isomorphic* if they differ only in how their nodes are numbered. A classic way to tell graphs apart is the **{term}`Weisfeiler-Lehman test`**. It gives all nodes one colour, and then
# repeatedly recolours each node according to its own colour and the colours of its neighbours, counted. The authors show that no message passing can separate more graphs than this test does, and that a GIN can match it.
#
# The library's `gin` has the settings of the BrainOOD paper {cite:p}`brainood`, since the networks of Part 5 are built on it. In place of a threshold it links the highest 20% of the edges, so every subject's graph has the same {term}`density`.
# It has two layers of 100 features, adds one learned vector to every region between them, and ends in a mean and a linear head. When the library trains it, the default recipe
# {ref}`changes three of its settings <guide-recipes>`.

# %% tags=["hide-input"]
edges = C[*torch.triu_indices(48, 48, offset=1)]
cutoff = edges.topk(math.ceil(0.2 * len(edges))).values[-1]
strongest = C.ge(cutoff).double()  # A + I, since the diagonal of C is 1


def gin_layer(layer, H):
    return layer.norm(layer.reduce(layer.inner_norm(layer.expand(strongest @ H)).relu()))


gin = GIN(n_regions=48, n_classes=2).double().eval()
first, second = gin.encoder.layers
H = gin_layer(second, gin_layer(first, C).relu() + gin.encoder.virtual)
assert_close(gin.head(H.mean(dim=0)), gin(C[None]).logits[0], rtol=0, atol=1e-12)
print("The library's gin gives the same logits as the formula.")

# %% [markdown]
# ## Where they win, and where they lose
#
# We train our own GCN and narrow versions of the library's three, on `chain` and on `faint`. A subject of `chain` has 9 strong edges among 120, so we also try a `gin` whose graph has just that density.

# %%
small = {"n_regions": 16, "n_classes": 2, "width": 32, "dropout": 0.0}
models = {
    "our GCN": OurGCN,
    "gcn": lambda: GCN(**small),
    "gat": lambda: GAT(**small),
    "gin, 24 links": lambda: GIN(**small),
    "gin, 9 links": lambda: GIN(**small, density=9 / 120),
}
tasks = {"chain": task, "faint": make_task(faint, n_train=200)}
scores = {name: compare(models, one, epochs=10) for name, one in tasks.items()}
draw_scores(scores)
plt.show()

assert scores["chain"][["our GCN", "gcn", "gat", "gin, 9 links"]].min() > 0.9
assert scores["chain"][["logistic", "gin, 24 links"]].max() < 0.7
assert scores["faint"].drop("logistic").max() < scores["faint"]["logistic"] - 0.1

# %% [markdown]
# ```{caption} messages-scores
# :alt: Two panels of bars. On chain, four of the five graph networks are near 1, while logistic regression and the GIN with 24 links are at chance. On faint, logistic regression is far ahead of all five.
# Simulated data: AUC on 400 test subjects, after training on 400 (`chain`) or 200 (`faint`). One seed.
# ```
#
# Message passing solves `chain`, on which the MLP could only guess. But it needs the right graph. At its default density, `gin` adds 15 links of pure noise to the 9 true ones. They open false routes, and it fails.
#
# On `faint`, every graph network is far behind logistic regression. The rest of the chapter gives two likely reasons.
#
# ## Averaging makes the regions alike
#
# The graphs of `chain` are sparse. Those of `faint` consist of four groups of four regions, nearly all linked within their group, so one round of averaging blurs the regions of a group.
# Brain-like graphs are denser still. In our simulated cohort of 48 regions, the threshold of 0.3 links between {glue:text}`messages_sparsest:.0%` and {glue:text}`messages_densest:.0%` of the pairs,
# depending on the subject. On such a graph, a few rounds of averaging give all regions nearly the same vector. This is called **{term}`over-smoothing`**.
#
# To see it, give each region of our subject a colour, which is a vector of three numbers: red, green and blue. We link the strongest edges, up to a chosen density. In each round, a region takes the
# plain mean of its own colour and those of its neighbours.

# %% tags=["hide-input"]
around = leaves_list(linkage(C, "average", optimal_ordering=True))  # alike regions side by side
pairs = torch.triu_indices(48, 48, offset=1)
pairs = pairs.T[C[around][:, around][*pairs].argsort(descending=True)]
colours = torch.tensor(sns.husl_palette(48, s=1), dtype=torch.float32)
angles = torch.arange(48) * 2 * math.pi / 48
places = torch.stack([angles.sin(), angles.cos()], dim=1)

fig, axes = plt.subplots(1, 4, figsize=(7.4, 2.2))
for ax, (percent, rounds) in zip(axes, [(10, 0), (10, 3), (25, 3), (50, 3)], strict=True):
    links = pairs[: percent * len(pairs) // 100]
    looped = torch.eye(48)
    looped[*links.T] = looped[*links.T.flip(0)] = 1
    mixed = (looped / looped.sum(dim=1, keepdim=True)).matrix_power(rounds) @ colours
    ax.plot(*places[links].permute(2, 1, 0), color="0.4", linewidth=0.4, alpha=0.4)
    ax.scatter(*places.T, c=mixed.clamp(0, 1).numpy(), s=38, zorder=3)
    ax.set(title=f"Density {percent}%, {rounds} rounds", aspect="equal")
    ax.set_axis_off()
plt.show()
assert mixed.std(dim=0).norm() < 0.1 * colours.std(dim=0).norm()
for_the_page = {"pairs": pairs.tolist(), "colours": colours.tolist()}
glue("messages-colours", json.dumps(for_the_page), display=False)

# %% [markdown]
# ```{caption} messages-colours
# :alt: Four rings of 48 linked dots. The first is a rainbow. After three rounds, the sparse graph still has patches of different colours, and the densest is one dull colour all round.
# Simulated data: one subject's 48 regions, after rounds of averaging along the links. Regions with similar profiles stand side by side, and start with similar colours.
# ```
#
# ```{admonition} Things to try
# :class: tip
# On the book's web page, this figure has sliders for the rounds and the density.
#
# 1. Set three rounds, the depth of `gcn`, and raise the density to 50%. Can you still tell the regions apart?
# 2. Find a density at which, after three rounds, a region has heard from half of the others. How much difference is left?
# 3. Lower the density to 5%, and go to ten rounds. Why do several colours survive?
# ```
#
# A sparse graph keeps its regions distinct, but news does not get far. A dense graph carries the news everywhere, and blurs it.
#
# We can say how fast the GCN's average blurs. A graph is *connected* if some path joins any two of its nodes, and $\lVert \cdot \rVert_F$ is the root of the sum of a matrix's squared entries.
#
# ```{prf:lemma} Over-smoothing
# :label: messages-smoothing
#
# Let the graph be connected, and let $u$ be the unit vector with entries proportional to $\sqrt{\tilde D_{ii}}$. There is a $\rho < 1$ such that, for all features $X$ and every depth $L$,
#
# $$\lVert \hat A^L X - u u^\top X \rVert_F \le \rho^L\, \lVert X - u u^\top X \rVert_F .$$
# ```
#
# In the limit $u u^\top X$, all rows are multiples of one vector, and a region is known only by its degree. The proof uses a **{term}`random walk`**, which moves from a node to a randomly chosen neighbour, again and again.
#
# ```{prf:proof}
# The matrix $\hat A$ is symmetric, and $\hat A u = u$ by substitution. It has the same eigenvalues as $\tilde D^{-1} \tilde A$, whose entry $(i, j)$ is the chance that a random walk moves from $i$ to $j$. The graph is connected and
# the walk may stay where it is, so a high enough power of that matrix has only positive entries. For such a matrix with rows that sum to 1, the Perron–Frobenius theorem says that the eigenvalue 1 occurs once, and that all others are smaller in magnitude.
# Let $\rho$ be the largest of those magnitudes. Then $\hat A$ leaves $uu^\top X$ alone, and shrinks the orthogonal remainder by a factor of at most $\rho$ each time.
# ```
#
# We check the bound for our subject. Then we break its assumption, by cutting every link between the first and the second half of the regions.


# %%
def share_left(A, X, depth=12):
    u = normalize((A.sum(dim=1) + 1).sqrt(), dim=0)
    rest = X - torch.outer(u, u) @ X
    norms = torch.stack([(normalised(A).matrix_power(L) @ rest).norm() for L in range(depth + 1)])
    return norms / norms[0]


rho = torch.linalg.eigvalsh(normalised(A)).abs().sort().values[-2]
bound = rho ** torch.arange(13)
assert rho < 1 - 1e-9 and (share_left(A, C) <= bound + 1e-12).all()
cut = torch.block_diag(A[:24, :24], A[24:, 24:])
print(f"The bound holds, with rho = {rho:.2f}.")

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.5, 3))
ax.semilogy(share_left(A, C), "o-", label="The subject's graph")
ax.semilogy(bound, ":", color="C0", label=r"Its bound $\rho^L$")
ax.semilogy(share_left(cut, C), "s--", color="C1", label="Cut in two")
ax.set(xlabel="Rounds of averaging $L$", ylabel="Share left")
ax.legend()
plt.show()
assert share_left(cut, C)[-1] > 3 * share_left(A, C)[-1]
glue("messages_left", float(share_left(A, C)[3]), display=False)
glue("messages_sparsest", float(density.min()), display=False)
glue("messages_densest", float(density.max()), display=False)

# %% [markdown]
# ```{caption} messages-shrinking
# :alt: On a logarithmic axis, one curve falls in a straight line below its dotted bound. The curve of the cut graph levels off.
# Simulated data: how much of the difference between one subject's regions is left after each round.
# ```
#
# After three rounds, the depth of `gcn`, {glue:text}`messages_left:.0%` is left. The cut graph levels off, since nothing can average one half with the other. Learned weights and normalisation can magnify what remains, so a trained
# network is not bound to fail. But on a dense graph, depth works against it. Real graphs are just as dense:

# %% tags=["real-data"]
real = torch.tensor(connectivity(load_cohort("abide", atlas="aal116")))
linked = adjacency(real).sum(dim=(1, 2)) / (116 * 115)
low, middle, high = linked.quantile(torch.tensor([0.05, 0.5, 0.95], dtype=linked.dtype))
typical = real[linked.median(dim=0).indices]
left = share_left(adjacency(typical), typical, depth=3)[-1]
print(f"ABIDE: a median density of {middle:.0%}; nine in ten lie between {low:.0%} and {high:.0%}.")
print(f"In the median subject, three rounds leave {left:.0%}.")
assert middle > 0.3 and left < 0.3

# %% [markdown]
# ## No weight belongs to an edge
#
# Graph networks were designed for nodes without names, such as the atoms of a molecule. Renumber the nodes, and the layers' rows just change places, which the mean does not notice. This property is
# **{term}`permutation invariance`**. It is why one example of a chain teaches the network about chains by any route.
#
# But brain regions do have names, and a disorder may affect particular ones. Our networks still know the names, by a side door. Renumbering the regions of $C$ moves not only its rows but also its *columns*, and the columns are the features.

# %%
order = torch.randperm(48)
H, A_hat = gcn.embed(C)[None], normalised(A)[None]
moved = gcn.layers[0](H[:, order], A_hat[:, order][:, :, order])
assert_close(moved.mean(dim=1), gcn.layers[0](H, A_hat).mean(dim=1))
print("Renumbering the rows and the graph changes nothing.")

for network in gcn, gat, gin:
    assert not torch.allclose(network(C[order][:, order][None]).logits, network(C[None]).logits)
print("Renumbering the columns too changes the logits of all three networks.")

# %% [markdown]
# So a network knows a region only through the first layer's weights for that region's column. How, then, does it read a single edge? We let {term}`autograd <automatic differentiation>` tell us how much the score of an untrained `gcn` responds
# to each entry of $C$.

# %% tags=["hide-input"]
inputs = matrices.clone().requires_grad_()
gcn(inputs).logits.diff(dim=1).sum().backward()
response = inputs.grad.mean(dim=0)
(ax,) = draw_matrices({"": response / response.abs().max()}, "Gradient (relative)")
ax.set(xlabel="Column of $C$", ylabel="Row of $C$")
plt.show()
rank_one = torch.linalg.svdvals(response)[0].square() / response.square().sum()
assert rank_one > 0.9
glue("messages_rank_one", float(rank_one), display=False)

# %% [markdown]
# ```{caption} messages-stripes
# :alt: A square of red and blue vertical stripes. Within a column, the colour hardly changes from row to row.
# Simulated data: the gradient of an untrained `gcn`'s score with respect to the connectome, averaged over 40 subjects.
# ```
#
# The picture is made of vertical stripes. A matrix of rank one accounts for {glue:text}`messages_rank_one:.1%` of its sum of squares. At the start, the network responds to "how strongly is region $j$ connected to
# anything?", and hardly to "how strongly is $j$ connected to $i$?". To single out one edge, it must first learn to recognise region $i$ by its profile, through all the averaging. A linear model has a weight for that edge from
# the start, and `faint` needs forty of them.
#
# ## Summary
#
# | Model | Links | Collects by | Layers × features |
# |---|---|---|---|
# | `gcn` | edges above 0.3 | an average fixed by the degrees | 3 × 64 |
# | `gat` | edges above 0.3 | four learned averages | 3 × 64 |
# | `gin` | the highest 20% of edges | a sum, then an MLP | 2 × 100 |
#
# - Message passing wins when the pattern is a path that may run anywhere, and the graph shows it cleanly.
# - On a dense graph, averaging quickly makes the regions alike.
# - Shared weights and a mean over regions leave no direct weight for a single edge, so many small effects on particular edges are hard to learn.
#
# ## Exercises
#
# 1. What does `gcn` compute if the threshold leaves no link? And if it leaves every link?
#
#    ```{dropdown} Solution
#    With no link, $\hat A = I$: one MLP is applied to each row of $C$, and the results are averaged. With every link, $\hat A = \mathbf 1 \mathbf 1^\top / N$: after the first layer all regions hold the same
#    vector, a function of the column means of $C$ alone. {term}`Partial correlations <partial correlation>` are small, so they come close to the first case unless the option `threshold` is lowered.
#    ```
#
# 2. Show that in one average of a GAT, all regions rank their common neighbours in the same order.
#
#    ```{dropdown} Solution
#    The leaky ReLU and the exponential are increasing, so $a_{ij} > a_{ij'}$ exactly when $w_{\text{from}}^\top m_j > w_{\text{from}}^\top m_{j'}$. That does not involve $i$. The attention of
#    [the next chapter](attention.ipynb) uses a product of the two regions' vectors, and has no such limit.
#    ```
#
# 3. Can any of the three layers tell a ring of six nodes from two separate triangles, if all nodes have the same features? What could?
#
#    ```{dropdown} Solution
#    None can. In both graphs each node has two neighbours that look like itself, so all nodes stay equal in every layer. The Weisfeiler-Lehman test fails for the same reason. A random walk can: after three moves it is
#    back at its start with probability $1/4$ on a triangle, and never on the ring. Two of the [graph transformers](graph_transformers.ipynb) add such probabilities to the features.
#    ```
