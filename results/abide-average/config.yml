# Early stopping against averaging, on ABIDE Preprocessed.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
atlas: aal116
recipe: unified
model: [edgequad, bqn, gcn, gin]
grids:
  - {options: select=loss}  # the default
  - {options: select=average, epochs: 50}
