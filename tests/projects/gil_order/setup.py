from setuptools import Extension, setup

setup(name="shared", version="1", ext_modules=[Extension("shared", ["shared.c"])])
