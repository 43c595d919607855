format: jb-book
root: book/intro
parts:
  - caption: Start here
    chapters:
      - file: book/quickstart
      - file: book/notation
      - file: book/glossary
  - caption: From fMRI to networks
    chapters:
      - file: notebooks/bold
      - file: notebooks/atlases
      - file: notebooks/estimators
      - file: notebooks/parcels
  - caption: EdgeQuad
    chapters:
      - file: notebooks/edge_image
      - file: notebooks/quadratic
      - file: notebooks/propositions
  - caption: The baselines
    chapters:
      - file: notebooks/linear
      - file: notebooks/message_passing
      - file: notebooks/convolution_and_quadratic
      - file: notebooks/graph_transformers
      - file: notebooks/pooling_and_contrast
  - caption: Unseen sites
    chapters:
      - file: notebooks/site_shift
      - file: notebooks/objectives
      - file: notebooks/information_bottleneck
      - file: notebooks/subgraphs
      - file: notebooks/brainood
  - caption: Training and fair evaluation
    chapters:
      - file: notebooks/train
      - file: notebooks/benchmark
      - file: notebooks/leakage
  - caption: Interpretation
    chapters:
      - file: notebooks/saliency
      - file: notebooks/edge_scores
  - caption: Results
    chapters:
      - file: notebooks/results_atlases
      - file: notebooks/results_sites
      - file: notebooks/results_ablations
      - file: notebooks/results_questions
      - file: notebooks/speed
  - caption: User guide
    chapters:
      - file: book/guide/data
      - file: book/guide/models
      - file: book/guide/grids
      - file: book/guide/clusters
      - file: book/guide/outputs
      - file: book/guide/statistics
      - file: book/guide/limits
      - file: book/guide/differences
  - caption: Reference
    chapters:
      - file: book/reference/api
      - file: book/reference/networks
      - file: book/reference/bibliography
