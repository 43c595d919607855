# EdgeQuad's Tables 2, 3 and 9 on the paper's own AAL116 matrices. BioBGT needs time series.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
recipe: unified
grids:
  - {model: [edgequad, edgequad-released, gcn, gps, brainnetcnn, alter, bqn, bnt, readout]}
  - {model: [edgequad, edgequad-released], options: rank=0}
  - {model: [logistic, svm, ridge]}
