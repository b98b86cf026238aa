"""Lists the packages. `storage/` and `pipelines/` are found through their links in `streamrec/`."""

from setuptools import find_packages, setup

setup(packages=find_packages(include=["streamrec", "streamrec.*"]))
