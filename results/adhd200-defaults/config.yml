# Does every network and objective learn at its defaults?
dataset: adhd200/aal116
name: adhd200
classes: control=0,adhd=1+2+3
grids:
  - {model: [readout, bqn, gcn, gin, edgequad, edgequad-released, gat, brainnetcnn, braingnn]}
  - {model: gin, objective: [vrex, coral, irm, groupdro, mixup]}
  - {model: [contrastpool, contrasformer, dir, gps, bnt, alter, biobgt]}
  - {model: [gsat, gmt, brainood, brainood-released]}
