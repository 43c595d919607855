# Candidates for the best predictor, one chosen on each validation part.
dataset: abide
group_column: none  # the papers keep the duplicate scans
atlas: aal116+ho111+cc200
connectivity: tangent
recipe: unified
grids:
  - {splits: ../abide_splits.csv, model: [logistic, svm]}
  - {splits: ../abide_splits.csv, model: logistic, options: "standardize=true,C=0.001"}
  - {splits: ../abide_splits.csv, model: readout, options: standardize=true}
  - {splits: ../abide_splits.csv, model: edgequad-released, options: "standardize=true,depth=1"}
  - {protocol: leave-site-out, model: [logistic, svm]}
  - {protocol: leave-site-out, model: logistic, options: "standardize=true,C=0.001"}
  - {protocol: leave-site-out, model: readout, options: standardize=true}
  - {protocol: leave-site-out, model: edgequad-released, options: "standardize=true,depth=1"}
