# BrainOOD's Tables 2 and 3.
dataset: abide
group_column: none  # the papers keep the duplicate scans
atlas: harvard48
protocol: site-holdout
recipe: own
patience: 20
grids:
  - {model: brainood, patience: null}  # its 50 epochs run in full
  - {model: gin, objective: [erm, coral, irm, groupdro, vrex, mixup]}
  - {model: [gcn, gat, brainnetcnn, braingnn, contrastpool, contrasformer, dir, gsat, gmt]}
  - {model: [edgequad, logistic, svm]}
  - {atlas: aal116, model: brainood, patience: null}
  - {atlas: aal116, model: [gin, edgequad, logistic, svm]}
  - {model: [brainood, gin], recipe: unified, patience: null}
