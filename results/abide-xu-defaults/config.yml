# Does every network and objective learn at its defaults? BioBGT needs time series.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
grids:
  - {model: [readout, bqn, gin]}
  - {model: gin, objective: vrex}
  - {model: [gcn, edgequad, edgequad-released]}
  - {model: gin, objective: [coral, irm, groupdro, mixup]}
  - {model: [braingnn, gat, dir, brainnetcnn, bnt, gps, alter, contrastpool, contrasformer]}
  - {model: [gsat, gmt, brainood, brainood-released]}
