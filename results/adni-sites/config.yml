# BrainOOD's Tables 2 and 3 on ADNI, with six classes and with five.
dataset: adni
atlas: schaefer100
classes:
  - null
  - control=control,smc=smc,emci=emci,mci=mci+lmci,alzheimer=patient
protocol: site-holdout
recipe: own
patience: 20
grids:
  - {model: brainood, patience: null, options: "reconstruction_weight=10,draws=3"}  # its 50 epochs run in full
  - {model: gin, objective: [erm, coral, irm, groupdro, vrex, mixup]}
  - {model: [gcn, gat, brainnetcnn, braingnn, contrastpool, contrasformer, dir, gsat, gmt]}
  - {model: [edgequad, logistic, svm]}
