# BrainOOD's Tables 2 and 3 on the papers' own subjects. Checkpoints are chosen by accuracy, as in
# its release.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
protocol: site-holdout
recipe: own
patience: 20
options: select=accuracy
grids:
  - {model: brainood, patience: null}  # its 50 epochs run in full
  - {model: gin, objective: [erm, coral, irm, groupdro, vrex, mixup]}
  - {model: [gcn, edgequad, brainnetcnn, dir, gsat, gmt]}
  - {model: [logistic, svm, ridge], options: null, patience: null}
