# Like the papers, the other ABIDE grids let a split divide two copies of one scan. What does that
# change for a linear model? Here the pair is left out of the same splits, or is kept together, as a
# run does by default.
model: logistic
connectivity: tangent
baselines: false
grids:
  - dataset: abide
    name: abide-without-copies
    include: subject_id!=50578+50602
    splits: ../abide_splits.csv
  - dataset: abide-xu-aal116
    name: abide-xu-grouped
    participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
    classes: control=2,autism=1
