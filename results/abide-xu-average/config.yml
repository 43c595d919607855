# The networks of abide-xu-models, averaged over epochs 26 to 50 instead of stopped early.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
epochs: 50
options: select=average
recipe: unified
grids:
  - {model: [edgequad, edgequad-released, gcn, gps, brainnetcnn, alter, bqn, bnt, readout]}
  - {model: edgequad, options: "rank=0,select=average"}
