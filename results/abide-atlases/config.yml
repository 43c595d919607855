# EdgeQuad's Tables 2, 3 and 9 on ABIDE.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
recipe: unified
model: [edgequad, gcn, gps, brainnetcnn, alter, bqn, biobgt, bnt, readout, logistic, svm]
grids:
  - {atlas: [aal116, harvard48]}
  - {atlas: [ward100, kmeans100], parcels: subject}
  - {atlas: [cc200, ward100, kmeans100], model: [edgequad, bqn, logistic, svm]}
  - {atlas: aal116, model: edgequad-released}
