"""Package metadata."""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (ROOT / "mws/_version.py").read_text("utf-8"))[0]

setup(
    name="massive-weight-sharing",
    version=VERSION,
    description="Learn from few examples with very many correlated inputs, in JAX.",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["mws", "mws.*"]),
    package_data={"mws": ["py.typed"], "mws.report": ["templates/*"]},
    install_requires=[
        "absl-py>=2.1",
        "chex>=0.1.90",
        "flatbuffers>=24.3",  # jax.export serialises with it
        "jax>=0.10.2",
        "jaxlib>=0.10.2",
        # That release takes over half a second to import. Later Pythons have a JAX that may need it.
        "ml_dtypes!=0.7.0; python_version < '3.12'",
        "numpy>=2.2",
        "optax>=0.2.6",
        # Reading users' files.
        "brukeropus>=1.4",
        "chardet>=7.8",
        "h5py>=3.11",
        "isal>=1.6",
        "jcamp>=1.3.2",
        "nibabel>=5.3",
        "python-calamine>=0.12",
        "scipy>=1.13",
        "spcfile>=0.1",
        # Reports and the command line.
        "jinja2>=3.1",
        "matplotlib>=3.9",
        "nilearn>=0.11",  # for its template and meshes; it is never imported
        "pillow>=10",
        "platformdirs>=4.0",
        "threadpoolctl>=3.5",
        "tqdm>=4.66",
    ],
    extras_require={
        "h5ad": ["anndata>=0.11"],
        "sklearn": ["scikit-learn>=1.6"],
        "experiments": [
            "flax",
            "huggingface_hub",
            "joblib",
            "pandas",
            "safetensors",
            "scikit-learn>=1.6",
            "tokenizers",
        ],
        "docs": ["mkdocstrings-python>=2", "zensical>=0.1.6"],
        "test": [
            "anndata>=0.11",
            "equinox",
            "flax",
            "openpyxl",
            "pandas",
            "polars",
            "pytest",
            "pytest-timeout",
            "pytest-xdist",
            "scikit-learn>=1.6",
        ],
        "lint": ["mypy", "ruff"],
    },
    entry_points={"console_scripts": ["mws = mws.cli.main:console"]},
    classifiers=[
        "Intended Audience :: Science/Research",
        "Programming Language :: Python :: 3",
        "Topic :: Scientific/Engineering",
        "Typing :: Typed",
    ],
)
