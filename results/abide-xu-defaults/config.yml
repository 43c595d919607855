# Does every network and objective learn at its defaults? BioBGT needs time series.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
grids:  # the quickest first
  - {model: [gin, readout, bqn]}
  - {model: gin, objective: [vrex, coral, irm, groupdro, mixup]}
  - {model: [gcn, braingnn, dir, edgequad-released, edgequad]}
  - {model: [contrastpool, contrasformer, gat, gps, brainnetcnn, gsat, bnt, alter]}
  - {model: [brainood, brainood-released, gmt]}
