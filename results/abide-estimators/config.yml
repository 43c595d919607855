# Atlas against estimator against model, and the shuffled-label control.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
atlas: [aal116, harvard48, cc200]
recipe: unified
grids:
  - connectivity: [pearson, ledoit-wolf, fisher-z, partial, tangent]
    model: [logistic, svm, readout]
  - {atlas: aal116, connectivity: tangent, model: logistic, options: shuffle_labels=true}
