# Early stopping against the full 200 epochs.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
atlas: harvard48
recipe: unified
model: [edgequad, bqn]
seeds: [42, 1042]
patience: [null, 0]
