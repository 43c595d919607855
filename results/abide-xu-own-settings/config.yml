# EdgeQuad's Table 11.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
recipe: own
patience: 20
grids:
  - {model: [edgequad, alter, brainnetcnn]}
  - {model: bqn, options: "depth=2,dropout=0.5"}
  - {model: brainnetcnn, options: "depth=8,activation=relu,dropout=0.1"}
  - {model: brainnetcnn, options: "activation=relu,dropout=0.1"}
