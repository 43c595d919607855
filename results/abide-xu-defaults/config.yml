# Does every network and objective learn at its defaults? BioBGT needs time series.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
grids:
  - {model: [readout, bqn, gcn, gin, edgequad, edgequad-released, gat, brainnetcnn, braingnn]}
  - {model: gin, objective: [vrex, coral, irm, groupdro, mixup]}
  - {model: [contrastpool, contrasformer, dir, gps, bnt, alter]}
  - {model: [gsat, gmt, brainood, brainood-released]}
