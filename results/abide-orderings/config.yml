# EdgeQuad's Table 5.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
atlas: [aal116, harvard48]
recipe: unified
model: edgequad
options:
  - null  # the atlas's own order
  - {ordering: [random, reverse, block-swap, circular]}
