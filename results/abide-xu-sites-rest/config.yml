# The rows of BrainOOD's Table 3 that abide-xu-sites lacks, and VREx at a penalty that learns.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
protocol: site-holdout
recipe: own
patience: 20
options: select=accuracy
grids:
  - {model: [braingnn, gat, contrastpool, contrasformer]}
  - {model: gin, objective: vrex, options: "penalty=1,select=accuracy"}
