# The paper's search, cut to four candidates for each network, chosen on each validation part.
# The readout has neither depth nor dropout, so its four candidates are learning rates.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
tune: depth=1+3,dropout=0.1+0.3
recipe: unified
grids:
  - {model: [edgequad, edgequad-released, gcn, gps, brainnetcnn, alter, bqn, bnt]}
  - {model: edgequad, options: rank=0}
  - {model: readout, tune: lr=0.00003+0.0001+0.0003+0.001}
