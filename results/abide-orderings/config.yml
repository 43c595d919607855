# EdgeQuad's Table 5.
dataset: abide
splits: ../abide_splits.csv
atlas: [aal116, harvard48]
model: edgequad
options:
  - null  # the atlas's own order
  - {ordering: [random, reverse, block-swap, circular]}
