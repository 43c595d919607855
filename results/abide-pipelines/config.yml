# Two preprocessing pipelines on the same people and the same splits: abide_splits.csv, cut down to
# the 810 subjects who are in both releases. Xu et al.'s matrices are Ledoit-Wolf shrunk, so the
# other pipeline's are too.
splits: ../abide_shared_splits.csv
group_column: none  # the papers keep the duplicate scans
model: logistic
grids:
  - {dataset: abide, name: abide-shared, atlas: aal116, connectivity: [ledoit-wolf, tangent]}
  - dataset: abide-xu-aal116
    name: abide-xu-shared
    participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
    classes: control=2,autism=1
    connectivity: [pearson, tangent]
