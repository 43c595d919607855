# EdgeQuad's Table 13.
dataset: adhd200/cc200
name: adhd200
classes: control=0,adhd=1+2+3
seeds: 42
recipe: unified
grids:
  - {model: [brainnetcnn, gps], options: {depth: [2, 4, 8]}}
  - {model: edgequad, options: {rank: [2, 4, 8]}}
