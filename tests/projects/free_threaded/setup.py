from setuptools import Extension, setup

setup(name="cells", version="1", ext_modules=[Extension("cells", ["cells.c"])])
