# EdgeQuad's Figure 2.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
atlas: aal116
recipe: unified
model: edgequad
options:
  - null  # rank 4
  - {rank: [0, 1, 2, 8, 16, 32]}
