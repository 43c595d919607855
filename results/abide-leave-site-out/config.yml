# Each ABIDE site held out in turn.
dataset: abide
group_column: none  # the papers keep the duplicate scans
protocol: leave-site-out
recipe: unified
grids:
  - {atlas: [aal116, harvard48, cc200], model: logistic}
  - {atlas: harvard48, model: [edgequad, bqn]}
