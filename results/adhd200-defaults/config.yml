# Does every network and objective learn at its defaults?
dataset: adhd200/aal116
name: adhd200
classes: control=0,adhd=1+2+3
grids:
  - {model: [readout, bqn, gin]}
  - {model: gin, objective: vrex}
  - {model: [gcn, edgequad, edgequad-released]}
  - {model: gin, objective: [coral, irm, groupdro, mixup]}
  - {model: [braingnn, gat, dir, brainnetcnn, bnt, gps, alter, contrastpool, contrasformer, biobgt]}
  - {model: [gsat, gmt, brainood, brainood-released]}
