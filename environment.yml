# conda env create -f environment.yml && conda activate edgequad && make train ENV=active
name: edgequad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - pytorch_geometric>=2.6
  - nilearn>=0.13
  - nibabel>=5.2
  - numpy>=2
  - scipy>=1.13
  - pandas>=2.2
  - scikit-learn>=1.6
  - matplotlib-base>=3.8
  - seaborn>=0.13
  - distributed>=2024.8
  - filelock>=3.12
  - h5py>=3.10
  - jinja2>=3.1
  - joblib>=1.4
  - networkx>=3.2
  - openpyxl>=3.1
  - psutil>=5.9
  - pyyaml>=6
  - safetensors>=0.4
  - threadpoolctl>=3.5
  - jupyter-book>=1.0.4,<2
  - jupytext>=1.16
  - papermill>=2.6
  - ipykernel
  - ipywidgets
  - make
  - pip
  - pip:
      - --editable .[dev]  # the package itself, and the few tools that are not listed above
