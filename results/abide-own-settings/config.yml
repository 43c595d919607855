# EdgeQuad's Table 11.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
atlas: aal116
recipe: own
patience: 20
grids:
  - {model: [edgequad, alter, brainnetcnn]}
  - {model: bqn, options: "depth=2,dropout=0.5"}
  - {model: brainnetcnn, options: "depth=8,activation=relu,dropout=0.1"}
  - {model: brainnetcnn, options: "activation=relu,dropout=0.1"}
