# The models of EdgeQuad's Table 2 on Tao Wu's five atlases.
dataset: taowu
atlas: [aal116, schaefer100, harvard48, ward100, kmeans100]
recipe: unified
model: [edgequad, gcn, gps, brainnetcnn, alter, bqn, biobgt, bnt, readout, logistic, svm]
