# EdgeQuad's Tables 4 and 10.
dataset: adhd200/cc200
name: adhd200
classes: control=0,adhd=1+2+3
recipe: unified
model: [edgequad, gcn, gps, brainnetcnn, alter, bqn, bnt, readout, logistic, svm]
