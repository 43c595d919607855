# How the score grows with the number of training subjects.
dataset: abide
group_column: none  # the papers keep the duplicate scans
splits: ../abide_splits.csv
atlas: aal116
model: logistic
connectivity: tangent
train_sizes: [50, 100, 200, 400]
