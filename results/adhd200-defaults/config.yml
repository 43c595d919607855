# Does every network and objective learn at its defaults?
dataset: adhd200/aal116
name: adhd200
classes: control=0,adhd=1+2+3
grids:  # the quickest first
  - {model: [gin, readout, bqn]}
  - {model: gin, objective: [vrex, coral, irm, groupdro, mixup]}
  - {model: [gcn, braingnn, dir, edgequad-released, edgequad]}
  - {model: [contrastpool, contrasformer, gat, gps, brainnetcnn, gsat, bnt, alter]}
  - {model: [brainood, brainood-released, gmt, biobgt]}
