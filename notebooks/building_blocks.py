# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Building blocks
#
# What else is in a network, besides linear layers and ReLUs?
#
# Open any model of the library, and you find the same few parts again and again. Each answers a practical problem. A network memorises its training set, so we *regularise* it.
# A deep network will not learn, so we add *residual connections* and *normalisation*. A network that holds a vector for each region must end with one for the subject, so it needs a
# *readout*. This chapter builds each part in a few lines, and ends with the library's simplest network, `readout`.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import torch
from myst_nb import glue
from torch import nn
from torch.nn.functional import cross_entropy, gelu, leaky_relu, relu

from edgequad_book.diagrams import draw_scores, flow
from edgequad_book.fitting import compare, edges_of
from edgequad_book.planted import chain, faint, make_task, product
from edgequad_lib.analysis.style import use_style
from edgequad_lib.layers.common import ClusterReadout, count_weights
from edgequad_lib.models.readout import Readout
from edgequad_lib.models.registry import factory

use_style()
torch.manual_seed(0)
task = make_task(product, n_train=400)
matrices, labels = task.train.matrices, task.train.labels

# %% [markdown]
# ## Three ways to regularise
#
# Early stopping is one kind of {term}`regularisation`. Three more are in common use.
#
# **{term}`Weight decay <weight decay>`** is the penalty on squared weights that we know from [linear models](linear.ipynb). Its gradient pulls each weight towards zero in every step, hence the
# name. In PyTorch it is an option of the {term}`optimiser`.
#
# **{term}`Mixup <mixup>`** invents new training subjects by blending two real ones. A blend of 70% of a patient's matrix and 30% of a control's should be given a probability of 0.7.
# The network is thus asked to change smoothly between the subjects that it has seen.
#
# **{term}`Dropout <dropout>`** sets a random share of the {term}`hidden units <hidden unit>` to zero, afresh for every subject and step. No unit can then rely on any one other unit, which makes it
# harder to memorise. The survivors are scaled up, so that each unit's mean stays as it was. When we predict, nothing is dropped.


# %%
def dropout(h, rate, training):
    return h * (torch.rand_like(h) >= rate) / (1 - rate) if training else h


h = torch.tensor([1.0, 2, 3, 4, 5, 6])
print("one training step:", dropout(h, 0.5, training=True))
print("the next one:     ", dropout(h, 0.5, training=True))
print("when predicting:  ", dropout(h, 0.5, training=False))
assert torch.allclose(dropout(h.expand(20_000, 6), 0.5, True).mean(dim=0), h, rtol=0.05)

# %% [markdown]
# This is why our training loop calls `model.train()` and `model.eval()`. They tell every layer which of the two *modes* it is in. Forget `eval()`, and a subject's prediction changes
# each time that you ask for it.
#
# ## Normalisation
#
# Each layer multiplies by a matrix, so the numbers can grow or shrink from layer to layer. A *normalisation* layer resets them: it subtracts a mean, and divides by a standard deviation.
# Think of a {term}`mini-batch` as a table, with a row for each subject and a column for each hidden unit. There are two ways to standardise it.
#
# - **{term}`Layer normalisation <layer normalisation>`**, written $\operatorname{LN}$, standardises each *row*. Every subject is treated alone.
# - **{term}`Batch normalisation <batch normalisation>`**, written $\operatorname{BN}$, standardises each *column*, across the subjects of the batch.
#
# Both then multiply each column by a learned scale and add a learned shift, which start at 1 and 0.


# %%
def standardise(table, dim):
    centred = table - table.mean(dim, keepdim=True)
    return centred / (centred.square().mean(dim, keepdim=True) + 1e-5).sqrt()


table = 5 + 3 * torch.randn(32, 8)  # 32 subjects, 8 hidden units
torch.testing.assert_close(standardise(table, dim=1), nn.LayerNorm(8)(table))
torch.testing.assert_close(standardise(table, dim=0), nn.BatchNorm1d(8)(table))
print("Rows for LayerNorm, columns for BatchNorm.")

# %% [markdown]
# Batch normalisation makes one subject's output depend on who else is in the batch. That must not happen to a test subject. So the layer keeps running averages of the means and variances
# that it saw in training, and uses those in evaluation mode.
#
# ## Residual connections
#
# A deeper network can build features from features. But in {term}`backpropagation` the error is multiplied by one matrix of weights for each layer that it passes. If each shrinks it a little,
# almost nothing reaches the first layers. This is the problem of the **{term}`vanishing gradient`**.
#
# The remedy is to let a layer *add* to its input, and not replace it. If $f$ is the layer, then
#
# $$h \leftarrow h + f(h) .$$
#
# This is a **{term}`residual connection`**. Its derivative is the identity plus that of $f$, so the error always has a direct way back. We build a network of 16 hidden layers with and without it.
# `nn.ModuleList` is a list whose layers PyTorch can find, and `nn.Sequential` applies layers one after the other.


# %%
class Deep(nn.Module):
    def __init__(self, residual, depth=16, width=32):
        super().__init__()
        self.residual = residual
        self.first, self.head = nn.Linear(120, width), nn.Linear(width, 2)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, matrices):
        h = self.first(edges_of(matrices))
        for layer in self.layers:
            h = h + layer(h) if self.residual else layer(h)
        return self.head(self.norm(h))


deep = {"plain": lambda: Deep(residual=False), "residual": lambda: Deep(residual=True)}
deep_scores = compare(deep, task, epochs=15, lr=2e-3)
deep_scores.round(2).to_frame("Test AUC on product")

# %% tags=["hide-input"]
fig, (left, right) = plt.subplots(1, 2, figsize=(7.2, 2.8))
reach = {}
for (name, build), style in zip(deep.items(), ["o-", "s--"], strict=True):
    network = build()
    cross_entropy(network(matrices[:32]), labels[:32]).backward()
    sizes = [layer[0].weight.grad.norm().item() for layer in network.layers]
    left.semilogy(range(1, 17), sizes, style, markersize=4, label=name)
    reach[name] = sizes[0] / sizes[-1]
left.set(xlabel="Layer", ylabel="Length of the gradient", xticks=[1, 4, 8, 12, 16])
left.legend()
u = torch.linspace(-3, 2, 101)
right.plot(u, relu(u), label="ReLU")
right.plot(u, leaky_relu(u, 0.2), "--", label="Leaky ReLU, slope 0.2")
right.plot(u, gelu(u), ":", color="k", label="GELU")
right.set(xlabel="$u$", ylabel=r"$\phi(u)$")
right.legend()
plt.show()
assert reach["plain"] < 1e-4 and reach["residual"] > 0.05
assert deep_scores["residual"] > 0.9 and deep_scores["plain"] < 0.8

# %% [markdown]
# ```{caption} blocks-depth
# :alt: Left, the plain network's gradient falls by many powers of ten from the last layer to the first, while the residual network's stays level. Right, three curves that are near zero for negative inputs and rise for positive ones.
# Left: the gradient of each layer's weights before training, on 32 simulated subjects. Right: three activation functions.
# ```
#
# In the plain network, the first layer's gradient is less than a ten-thousandth of the last layer's, and in 15 epochs it learns little of a task that one hidden layer solved. With residual connections the same layers learn it.
#
# A gradient can also vanish in a single unit. A {term}`ReLU` whose input is negative for every subject has a slope of 0, and stops learning. The right panel shows two common alternatives. The
# **{term}`leaky ReLU`** keeps a small slope on the negative side, and the **{term}`GELU`** rounds the corner off.
#
# ## A vector for each region
#
# Our {term}`MLP` poured all edges into one long vector. Most networks for connectomes keep the regions apart. They hold a matrix $H$ of $N$ rows and $d$ columns, in which row $h_i$ describes
# region $i$. Its entries are that region's **{term}`node features <node feature>`**.
#
# What should $H$ be at the start? The usual choice is the connectome itself. Row $i$ of $C$ lists how strongly region $i$ is connected to every region, and is called its
# **{term}`connection profile`**. A linear layer $HW + b$ then applies the *same* weights to every row. This **{term}`weight sharing`** saves weights, and what the layer learns from one region it knows for all.
#
# In the end we need one vector for the whole subject. The step that makes it is the **{term}`readout`**, and merging rows in any way is called **{term}`pooling`**. The simplest readout is the mean of the rows.

# %%
H = nn.Linear(16, 32)(matrices[:5]).relu()
print("connectomes:  ", matrices[:5].shape)
print("node features:", H.shape)
print("mean readout: ", H.mean(dim=1).shape)

# %% [markdown]
# (cluster-readout)=
# ## The cluster readout
#
# A mean forgets which region contributed what. {cite:t}`kan2022` pool the regions into $K$ groups, or *clusters*, which they hope will resemble the {term}`brain systems <brain system>`. Their
# **{term}`cluster readout`** ends four of the networks in this book, EdgeQuad among them. It has four steps.
#
# 1. **Encode.** Flatten $H$ into one vector of $Nd$ numbers. Pass it through an MLP with two hidden layers of 32 units and $Nd$ outputs, and fold the result back into a matrix $H'$ with $N$ rows.
# 2. **Assign.** Each cluster has a *centre*, a fixed random vector $u_m$. The centres are orthonormal. A row belongs mostly to the cluster along whose centre it points, and its shares of the $K$
#    clusters are a {term}`softmax`: $P_{im} = \operatorname{softmax}_m (u_m^\top h'_i)^2$.
# 3. **Pool.** Each cluster sums the rows, weighted by their shares. That gives the $K$ rows of $P^\top H'$.
# 4. **Combine.** Reduce each cluster to 8 numbers, join them end to end, and apply another MLP.

# %% tags=["hide-input"]
boxes = {
    "H": (0, 0, "$H$\n$N \\times d$", "data"),
    "encode": (1, 0, "1. MLP through\n32 units", "learned"),
    "encoded": (2, 0, "$H'$\n$N \\times d$", "data"),
    "assign": (2.6, 1, "2. Assign to centres: $P$", "fixed"),
    "pool": (3.2, 0, "3. Pool\n$K \\times d$", "fixed"),
    "combine": (4.1, 0, "4. MLP", "learned"),
    "out": (5.1, 0, "Embedding\n32", "data"),
}
flow(boxes, "H-encode-encoded-pool-combine-out encoded-assign-pool", height=1.8)
plt.show()

# %% [markdown]
# ```{caption} blocks-readout
# :alt: A flow chart. The node features pass through a narrow MLP. The result is assigned to centres and pooled, and a last MLP gives the embedding.
# The cluster readout, as its authors released it.
# ```
#
# The encoded rows are used twice: to decide the assignment, and as the thing that is pooled. The library's model `readout` applies these steps directly to $H = C$. We borrow its two MLPs and its centres,
# and write out the steps for one subject. For checks like this one we switch to double precision, so that they can be strict.

# %%
network = Readout(n_regions=16, n_classes=2).double().eval()
parts, C = network.readout, matrices[0].double()

encoded = parts.encoder(C.flatten()).view(16, 16)
P = (encoded @ parts.centres.T).square().softmax(dim=1)
pooled = P.T @ encoded
embedding = parts.combine(parts.reduce(pooled).flatten())
print("H':", encoded.shape, " P:", P.shape, " pooled:", pooled.shape)

output = network(C[None])  # C[None] is a batch of one subject
torch.testing.assert_close(embedding, output.embedding[0], rtol=0, atol=1e-12)
torch.testing.assert_close(network.head(embedding), output.logits[0], rtol=0, atol=1e-12)
print("The library's readout gives the same embedding and logits.")

# %% [markdown]
# Every network of the library is called like this one. It takes a batch, and returns an object that holds the `logits` and the {term}`embedding`.
#
# Step 1 is easy to overlook, and it changes what the readout is. Its first layer reduces the whole input to 32 weighted sums, and everything after it sees only those. Row $i$ of $H'$ is computed from these 32
# numbers, and not from region $i$. So the clusters need not be groups of regions in any anatomical sense. To show it, we add large noise to $C$, in just those directions that the 32 sums miss.

# %%
W = parts.encoder[0].weight.detach()  # 32 rows, with a weight for each entry of C
noise = 10 * torch.randn(16 * 16, dtype=torch.float64)
unseen = noise - torch.linalg.pinv(W) @ (W @ noise)  # remove the part that W responds to
torch.testing.assert_close(network((C + unseen.view(16, 16))[None]).logits, output.logits)
print(f"Noise {unseen.norm() / C.norm():.0f} times the size of C leaves the logits unchanged.")

# %% [markdown]
# So `readout` is at heart an MLP on the flattened matrix, and it should win and lose where our MLP did. With its many layers it is slower to get started on `product`, and on 400 subjects it
# stays at chance from some random starts. So we give it 800, and a smaller learning rate.

# %%
sizes = {product: 800, faint: 200, chain: 400}
tasks = {rule.__name__: make_task(rule, n_train) for rule, n_train in sizes.items()}
models = {"readout": lambda: Readout(n_regions=16, n_classes=2)}
scores = {name: compare(models, one, epochs=15, lr=1e-3) for name, one in tasks.items()}
draw_scores(scores)
plt.show()

assert scores["product"]["readout"] > 0.95 and scores["chain"]["readout"] < 0.6
assert abs(scores["faint"]["readout"] - scores["faint"]["logistic"]) < 0.05

# %% [markdown]
# ```{caption} blocks-scores
# :alt: Three panels of two bars. The readout wins on product, equals logistic regression on faint, and is at chance on chain.
# Simulated data: AUC on 400 test subjects, after training on 800 (`product`), 200 (`faint`) or 400 (`chain`). One seed.
# ```
#
# The pattern is that of the MLP in {numref}`networks-scores`. That matters, because step 1 is also large. We count the weights of the networks that end in this readout, on an atlas of 116 regions. You will meet all of them later.

# %% tags=["hide-input"]
counts = {}
for name in "readout", "bnt", "alter", "bqn", "edgequad":
    network = factory(name)(116, 2)
    (readout,) = (part for part in network.modules() if isinstance(part, ClusterReadout))
    counts[name] = count_weights(network), count_weights(readout.encoder) / count_weights(network)
counts = pd.DataFrame(counts, index=["Weights", "Share in step 1"]).T
assert counts["Share in step 1"].min() > 0.5
glue("blocks_share", float(counts.loc["edgequad", "Share in step 1"]), display=False)
counts.style.format({"Weights": "{:,.0f}", "Share in step 1": "{:.0%}"})

# %% [markdown]
# Step 1 holds more than half of the weights of each, and {glue:text}`blocks_share:.0%` of EdgeQuad's. A good score from such a network might come from its own layers, or just from this MLP. No paper proposes `readout` as a model.
# It is in the library as the comparison that tells the two apart.
#
# ## A recipe
#
# We have now collected many {term}`hyperparameters <hyperparameter>` that belong to the training and not to the network: the optimiser, the learning rate, the weight decay, the batch size, the number of epochs and the patience.
# Together they are a **{term}`recipe`**. A recipe often includes a *schedule*, which lowers the learning rate as training goes on.
#
# A better recipe can matter as much as a better network. So for a fair comparison the library trains every network with one recipe, `standard`, unless you ask for its `own`, the one that its authors published.
# In these chapters we use `fit`, with short runs and narrow networks, so that everything trains in seconds. Our scores show what a kind of network *can* learn. They do not rank the published models.
#
# ## Summary
#
# - Weight decay, mixup and dropout make memorising harder. Dropout and batch normalisation act differently in training and in evaluation.
# - Normalisation keeps the numbers at a steady size, and residual connections give the gradient a direct way back.
# - Most networks hold a vector for each region, start from the connection profiles, and end in a readout.
# - The cluster readout begins with an MLP on its whole input. `readout` shows what that achieves alone.
#
# ## Exercises
#
# 1. A colleague scores the test set with a batch normalisation still in training mode. What is wrong with that?
#
#    ```{dropdown} Solution
#    Each prediction then depends on the other test subjects in its batch, and the layer's running averages are updated with their data. That is {term}`leakage`. It can also do plain harm: if a batch
#    holds only patients, subtracting its mean removes the very thing that they have in common.
#    ```
#
# 2. A linear layer is followed at once by batch normalisation. What does its bias do?
#
#    ```{dropdown} Solution
#    Nothing. The bias adds the same number to a whole column, and the normalisation subtracts that column's mean. Such layers are often built without a bias.
#    ```
#
# 3. What does mixup do to the task `product`? Blend two patients, half and half.
#
#    ```{dropdown} Solution
#    Half of the time, one has the edges $(0.4, 0.4)$ and the other $(-0.4, -0.4)$. Their blend is $(0, 0)$, with the label "patient". Two controls can give the same blend, with the label "control". Mixup
#    assumes that what lies between two patients is a patient. That suits `faint`, and is false here.
#    ```
#
# 4. The network `bnt` uses $K = 100$ clusters, and its width $d$ is the number of regions. What goes wrong with the centres on an atlas of 48 regions?
#
#    ```{dropdown} Solution
#    The centres have $d = 48$ entries, and at most 48 such vectors are orthogonal. The library starts a new orthonormal set after every $d$ centres. Look at `centres @ centres.T` for
#    `centres = Readout(48, 2, clusters=100).readout.centres`: its diagonal blocks are identities.
#    ```
