"""Only the list of packages: pyproject.toml cannot both discover them and add two from outside."""

from setuptools import find_namespace_packages, setup

found = find_namespace_packages("src", exclude=["*.__pycache__"])
setup(packages=[*found, "rankwise.conf", "rankwise.experiments"])
