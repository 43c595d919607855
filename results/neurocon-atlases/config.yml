# The same models on Neurocon's five atlases.
dataset: neurocon
atlas: [aal116, schaefer100, harvard48, ward100, kmeans100]
recipe: unified
model: [edgequad, gcn, gps, brainnetcnn, alter, bqn, biobgt, bnt, readout, logistic, svm]
