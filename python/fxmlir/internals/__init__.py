"""Every private PyTorch name that fxmlir relies on.

`test/python/test_internals.py` fails with the name when a release changes one. Dynamo takes a
second to import, so each function imports what it needs of it.
"""
