# Both papers' ABIDE results on Schaefer100.
dataset: abide-xu
group_column: none  # the papers keep the duplicate scans
atlas: schaefer100
recipe: unified
grids:
  - {model: [edgequad, gcn, gps, brainnetcnn, alter, bqn, biobgt, bnt, readout, logistic, svm]}
  - {protocol: site-holdout, recipe: own, model: brainood}
  - {protocol: site-holdout, recipe: own, patience: 20, model: [gin, edgequad, logistic, svm]}
