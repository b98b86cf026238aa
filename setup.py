"""Lists the packages, from the folders themselves: a checkout may lack the links in `streamrec/`."""

from setuptools import find_packages, setup

inner = find_packages(include=["storage", "storage.*", "pipelines", "pipelines.*"])
outer = find_packages(include=["streamrec", "streamrec.*"])
setup(packages=sorted({*outer, *(f"streamrec.{name}" for name in inner)}))
