# BrainOOD's Table 4. The whole model is in abide-xu-brainood-released.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
protocol: site-holdout
recipe: own
model: brainood-released
options:
  - features=raw,select=accuracy
  - graph=raw,select=accuracy
  - entropy_weight=0,select=accuracy
  - reconstruction_weight=0,select=accuracy
  - alignment_weight=0,select=accuracy
